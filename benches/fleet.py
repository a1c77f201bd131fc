#!/usr/bin/env python3
"""Measures what shards and merges cost, in CPU time. See README.md."""

import argparse
import json
import resource
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from building import build_auxtrace
from model import BenchError
from recordings import FINISHED_ROUND, around
from run import describe_machine
from tables import print_table

COMMANDS = ["stats", "report", "calls", "export --format llvm-profgen"]
PARTS = 16
ROUNDS = 3
DEMO = Path(__file__).resolve().parents[1] / "testdata/demo"


def cpu_seconds(*arguments: str | Path) -> float:
    """That of the command and its children. It changes less on a busy machine than time does."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(arguments, capture_output=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise BenchError(done.stderr.decode(errors="replace").strip())
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def printed(*arguments: str | Path) -> bytes:
    return subprocess.check_output(arguments, stderr=subprocess.DEVNULL)


def least(*arguments: str | Path) -> float:
    return min(cpu_seconds(*arguments) for _ in range(ROUNDS))


def variant(recording: bytes, number: int) -> bytes:
    """The same trace with more records that say nothing, so that it is no repeat."""
    start, size = struct.unpack_from("<QQ", recording, 40)
    data = recording[start : start + size] + struct.pack("<IHH", FINISHED_ROUND, 0, 8) * number
    head, tail = around(recording, len(data))
    return head + data + tail


def costs(auxtrace: Path, command: str, recording: Path, folder: Path) -> list[str]:
    decode = [str(auxtrace), *command.split(), "-j", "1"]
    parts = [folder / f"{number}.part" for number in range(1, PARTS + 1)]
    merge: list[str | Path] = [auxtrace, "merge", "--partial", "-o", folder / "merged", *parts]

    whole = least(*decode, recording)
    in_shards = sum(
        least(*decode, "--shard", f"{number}/{PARTS}", "-o", part, recording)
        for number, part in enumerate(parts, 1)
    )
    merging_shards = least(*merge)
    if printed(auxtrace, "merge", folder / "merged") != printed(*decode, recording):
        raise BenchError(f"the shards of {command} do not add up")

    copy, original = folder / "copy.data", recording.read_bytes()
    for number, part in enumerate(parts):
        copy.write_bytes(variant(original, number))
        cpu_seconds(*decode, "--shard", "1/1", "-o", part, copy)
    each = [(in_shards - whole) / (PARTS - 1), merging_shards / PARTS, least(*merge) / PARTS]
    return [
        f"{len(original) / whole / 1e6:.0f}",
        *(f"{1000 * seconds:.1f}" for seconds in each),
        f"{parts[0].stat().st_size / 1000:.0f}",
    ]


def through_dask(auxtrace: Path, count: int, folder: Path) -> str:
    recordings, original = [], (DEMO / "perf.data").read_bytes()
    (folder / "demo").symlink_to(DEMO / "demo")
    for number in range(count):
        recordings.append(folder / f"{number}.data")
        recordings[-1].write_bytes(variant(original, number))
    (folder / "list").write_text("\n".join(map(str, recordings)))
    output = folder / "stats.json"
    fleet: list[str | Path] = ["auxtrace-fleet", "--auxtrace", auxtrace, "-o", output]
    one = cpu_seconds(*fleet, recordings[0], "--", "stats", "--json")
    all_of_them = cpu_seconds(*fleet, "--list", folder / "list", "--", "stats", "--json")
    truth = json.loads((DEMO / "perf.truth.json").read_text())
    if json.loads(output.read_text())["instructions"] != count * truth["instructions"]:
        raise BenchError("the recordings do not add up")
    each = 1000 * (all_of_them - one) / (count - 1)
    return f"Through Dask: {one:.1f} s for one demo, and {each:.1f} ms more for each of {count:,}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, metavar="RECORDING")
    parser.add_argument("--auxtrace", type=Path, metavar="FILE", help="measure this binary")
    parser.add_argument("--dask", type=int, default=0, metavar="N", help="also sum N demos on Dask")
    options = parser.parse_args()
    auxtrace = (options.auxtrace or build_auxtrace()).resolve()
    print(f"{describe_machine()}. CPU time, the least of {ROUNDS} runs.")
    with tempfile.TemporaryDirectory(prefix="auxtrace-bench-") as temporary:
        for recording in options.recordings:
            title = f"{recording.name}, {recording.stat().st_size / 1e6:.0f} MB"
            rows = [[title, "MB/s", "Further shard, ms", "Merging it, ms"]]
            rows[0] += ["Merging a recording, ms", "Its part, kB"]
            for command in COMMANDS:
                rows.append([f"`{command}`", *costs(auxtrace, command, recording, Path(temporary))])
            print_table(rows)
        if options.dask > 1:
            print(f"\n{through_dask(auxtrace, options.dask, Path(temporary))}")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"benches: {error}")
