#!/bin/bash
# The suites of .ci/run that check what users get: licences, packages, installs and AArch64.

OLDEST_RUST=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
ARM=aarch64-unknown-linux-gnu
LARGEST_PACKAGE_KB=512

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
    local folder=$1
    shift
    [[ $(cat "$folder/versions" 2>/dev/null) != "$*" ]] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba, which fetches $* from conda-forge."
        exit "$NOT_RUN"
    fi
    micromamba create -qy -p "$folder" --override-channels -c conda-forge "$@"
    echo "$*" >"$folder/versions"
}

# From here on the suite builds with the oldest Rust that the project supports, into the given folder.
use_oldest_rust() {
    local rust=$CACHE/rust-aarch64
    from_conda_forge "$rust" "rust=$OLDEST_RUST" "rust-std-$ARM=$OLDEST_RUST"
    PATH=$rust/bin:$PATH
    export CARGO_TARGET_DIR=$1 CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
    rustc --version | grep -F " $OLDEST_RUST."
}

# Everything is static, so QEMU is given no libraries.
use_aarch64() {
    use_oldest_rust "$CACHE/target-aarch64"
    export CARGO_BUILD_TARGET=$ARM
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS="-C target-feature=+crt-static"
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTDOCFLAGS="-C target-feature=+crt-static"
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64
}

# Makes $scratch, a folder that lasts as long as the suite.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

# decodes_to TRUTH AUXTRACE...: the perf.data here holds exactly the instructions of a truth file.
decodes_to() {
    local truth=$1 pick='{instructions, taken_branches, digest}' found
    shift
    found=$("$@" stats --strict --digest --json | jq -c "$pick")
    echo "$found"
    [[ $found == "$(jq -c "$pick" "$truth")" ]]
}

# records_the_demo ROOT: the binary that was installed under ROOT does, in a folder of its own.
records_the_demo() (
    cp testdata/demo/{demo,perf.truth.json} "$1"
    cd "$1" || exit
    bin/auxtrace record --emulate -- ./demo 2>&1 | tee messages
    # Without its plugin, the recorder says so and still succeeds.
    if grep -q plugin messages; then exit 1; fi
    decodes_to perf.truth.json bin/auxtrace
)

suite_licences() {
    from_conda_forge "$CACHE/cargo-deny" cargo-deny=0.19
    "$CACHE/cargo-deny/bin/cargo-deny" --locked check --config .ci/deny.toml licenses
}

# Each package is small, and holds its licences, a README, and nothing else but source.
suite_packages() {
    local package files name
    local expected='Cargo\.(toml|toml\.orig|lock)|\.cargo_vcs_info\.json|README\.md|LICENSE-(MIT|APACHE)'
    expected+='|build\.rs|(src|benches|examples)/.*\.(rs|c|js|txt)'
    make_scratch
    cargo package -q --locked --allow-dirty --no-verify --target-dir "$scratch" \
        --workspace --exclude auxtrace-capture-loom --exclude auxtrace-examples
    for package in "$scratch"/package/*.crate; do
        echo "${package##*/}: $(($(stat -c %s "$package") >> 10)) KB"
        (($(stat -c %s "$package") >> 10 <= LARGEST_PACKAGE_KB))
        files=$(tar -tf "$package" | cut -d/ -f2-)
        if grep -vxE "$expected" <<<"$files"; then
            echo "These files do not belong in a package."
            exit 1
        fi
        for name in README.md LICENSE-MIT LICENSE-APACHE; do
            tar -xOf "$package" "$(basename "$package" .crate)/$name" | cmp - "$name"
        done
    done
}

# Builds every package alone, and installs from the packages and from the last commit.
suite_install() {
    use_oldest_rust "$CACHE/target-install"
    make_scratch
    local names name patches=()
    mapfile -t names < <(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.publish != []).name')
    # Cargo trusts what it has unpacked and built from an earlier package with the same version.
    cargo clean --locked "${names[@]/#/--package=}"
    rm -rf "$CARGO_TARGET_DIR/package" "${CARGO_HOME:-$HOME/.cargo}"/registry/src/-*/auxtrace-*
    cargo package --locked --allow-dirty "${names[@]/#/--package=}"

    for name in "${names[@]}"; do
        mkdir -p "$scratch/source/$name"
        tar -xf "$CARGO_TARGET_DIR/package/$name"-[0-9]*.crate -C "$scratch/source/$name" --strip-components 1
        patches+=(--config "patch.crates-io.$name.path='$scratch/source/$name'")
    done
    env -C "$scratch" cargo install --debug --locked "${patches[@]}" --root packaged --path source/auxtrace
    rm -r "$scratch/source"
    records_the_demo "$scratch/packaged"

    env -C "$scratch" cargo install --debug --locked --root cloned --git "file://$PWD" auxtrace
    records_the_demo "$scratch/cloned"
}

suite_aarch64() {
    use_aarch64
    cargo check --locked --workspace
    cargo test --locked -p auxtrace-capture --lib
}

# Every test that needs no judge, and the static binary as a board would run it.
suite_aarch64_all() {
    use_aarch64
    make_scratch
    PROPTEST_CASES=8 cargo test --locked --workspace --no-fail-fast
    cp "$CARGO_TARGET_DIR/$ARM/debug/auxtrace" testdata/demo/{demo-arm64,arm64.truth.json} "$scratch"
    cp testdata/demo/arm64.data "$scratch/perf.data"
    cd "$scratch" || exit
    readelf --program-headers --dynamic auxtrace >headers
    if grep -E 'INTERP|NEEDED' headers; then exit 1; fi
    decodes_to arm64.truth.json qemu-aarch64 ./auxtrace
}
