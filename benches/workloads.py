"""Makes the traces. Each has NAME.truth.json, which is written last."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from measure import Workload
from model import Truth

REPOSITORY = Path(__file__).resolve().parent.parent
MAKE_WORKLOADS = REPOSITORY.parent / "shared/tools/mktrace/workloads"
CORPUS = REPOSITORY.parent / "shared/corpus"
EXECUTABLES = "AUXTRACE_CORPUS_EXECUTABLES"
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "TZ": "UTC", "PYTHONHASHSEED": "0"}
SAMPLE_PERIOD = 100_000
SAMPLES = f"--itrace=i{SAMPLE_PERIOD}i -F ip"
PSB = b"\x02\x82" * 8

STANDARD = ("gzip", "python", "cc1", "arm64", "small", "arm64-small")
LISTED = ("gzip", "python", "cc1", "small")
"""Their call traces are compared with perf's."""
VARIANTS = {"cyc": ["--cyc"], "noretcomp": ["--noretcomp"], "psb0": ["--psb-period", "0"]}
"""`gzip-cyc` is the program of `gzip`, traced with these options."""
CLANG = ["/usr/bin/clang-19", "-cc1", "-O2", "-S", "-o", "-", "in/unit.c"]
THREADS = """
import _thread
def count(lines, done):
    seen = {}
    for line in lines:
        for word in sorted(line.split()):
            seen[word.title()] = seen.get(word.title(), 0) + 1
    done.release()
lines = open("in/text").readlines()[:LINES]
locks = [_thread.allocate_lock() for _ in range(4)]
for number, lock in enumerate(locks):
    lock.acquire()
    _thread.start_new_thread(count, (lines[number::4], lock))
for lock in locks:
    lock.acquire()
"""

CAPTURES = {
    "hello-dynamic": (
        146_740,
        [
            ("hello", 0x1000, 0x1000, 0x563F851FB000),
            ("ld-2.33.so", 0x1000, 0x24000, 0x7F68D5F4B000),
            ("libc-2.33.so", 0x22000, 0x158000, 0x7F68D5D79000),
        ],
    ),
    "hello-static-large": (91_452, [("hello", 0, 0x200000, 0x400000)]),
}
"""From the corpus's README: the instructions, and each file's offset, size and address."""
FIB_INSTRUCTIONS = 77_438
NEED_EXECUTABLES = (*CAPTURES, "ric-fib")
REPEATED_BYTES, SMALL_REPEATED_BYTES = 24 << 20, 100 << 10


def small_stand_in(name: str) -> str:
    """A workload of the same kind that takes no time."""
    program, _, variant = name.rpartition("-")
    if variant in VARIANTS:
        return f"{small_stand_in(program)}-{variant}"
    if name in ("gzip", "python", "cc1", "clang"):
        return "small"
    return name if name == "demo" else f"{name}-small"


def make_standard(folder: Path, names: Sequence[str]) -> None:
    if not all((folder / f"{name}.truth.json").exists() for name in names):
        environment = {**os.environ, "RAW": "1"}
        subprocess.check_call([MAKE_WORKLOADS, folder], env=environment, stdout=sys.stderr)


class Maker:
    """Makes the workloads that a folder lacks."""

    def __init__(self, folder: Path, programs: Mapping[str, Path]) -> None:
        self.folder = folder
        self.programs = programs
        make_standard(folder, STANDARD)

    def get(self, name: str) -> Workload | None:
        """None is for a capture whose executables were not given."""
        kind = name.removesuffix("-small")
        if kind in NEED_EXECUTABLES and not os.environ.get(EXECUTABLES):
            return None
        if not (self.folder / f"{name}.truth.json").exists():
            print(f"Making {name}", file=sys.stderr)
            try:
                self.make(name, kind, small=name != kind)
            except FileNotFoundError as error:
                if kind not in NEED_EXECUTABLES:
                    raise
                print(f"{name} is not run: {error}", file=sys.stderr)
                return None
        packets = self.folder / f"{name}.packets.json"
        if (self.folder / f"{name}.pt").exists() and not packets.exists():
            packets.write_text(self.run([self.programs["peers"] / "libipt_packets", f"{name}.pt"]))
        calls = self.folder / f"{name}.calls.json"
        if name in LISTED and not calls.exists():
            count = f"perf script -i {name}.data --call-trace | wc -l"
            lines = int(self.run(["bash", "-o", "pipefail", "-c", count]))
            calls.write_text(json.dumps({"call_lines": lines}))
        return Workload(self.folder, name, self.programs)

    def make(self, name: str, kind: str, small: bool) -> None:
        program, _, variant = name.rpartition("-")
        size = SMALL_REPEATED_BYTES if small else REPEATED_BYTES
        if variant in VARIANTS:
            command = Workload(self.folder, program, {}).truth["command"]
            self.mktrace(name, VARIANTS[variant], command)
            return
        if kind == "clang":
            self.mktrace(name, [], CLANG)
            return
        if kind == "threads":
            truth = self.threads(name, lines=40 if small else 6000)
        elif kind == "demo":
            truth = self.demo()
        elif kind == "ric-fib":
            truth = self.repeat_arm(name, size)
        elif kind == "kvm-host-guest":
            truth = self.repeat_snapshot(name, size)
        else:
            truth = self.repeat_process(name, kind, size)
        (self.folder / f"{name}.truth.json").write_text(json.dumps(truth))

    def run(self, command: Sequence[str | Path]) -> str:
        return subprocess.check_output(
            command, cwd=self.folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL, encoding="latin-1"
        )

    def mktrace(self, name: str, options: Sequence[str], command: Sequence[str]) -> None:
        files = ["-o", f"{name}.data", "--raw", f"{name}.pt"]
        self.run([MAKE_WORKLOADS.with_name("mktrace"), *options, *files, "--", *command])

    def threads(self, name: str, lines: int) -> Truth:
        """mktrace cannot follow threads, so we record them, and perf judges."""
        python = ["/usr/bin/python3", "-BPSs", "-c", THREADS.replace("LINES", str(lines))]
        record = ["record", "-q", "--emulate", "-o", f"{name}.data", "--", *python]
        self.run([self.programs["auxtrace"], *record])
        samples = self.run(["perf", "script", "-i", f"{name}.data", *SAMPLES.split()]).split()
        return {"samples": samples}

    def demo(self) -> Truth:
        """perf finds the program only under the path that the trace names."""
        source = REPOSITORY / "testdata/demo"
        truth: Truth = json.loads((source / "perf.truth.json").read_text())
        for_perf = self.folder / "demo-symfs" / truth["mappings"][0]["file"].lstrip("/")
        for_perf.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / "demo", for_perf)
        shutil.copy(source / "demo", self.folder)
        shutil.copy(source / "perf.data", self.folder / "demo.data")
        return truth

    def repeat(self, file: str, trace: bytes, size: int) -> int:
        copies = max(2, size // len(trace))
        (self.folder / file).write_bytes(trace * copies)
        return copies

    def copy_executables(self, case: str, name: str, files: Sequence[str]) -> None:
        (self.folder / name).mkdir(exist_ok=True)
        for file in files:
            shutil.copyfile(Path(os.environ[EXECUTABLES], case, file), self.folder / name / file)

    def repeat_snapshot(self, name: str, size: int) -> Truth:
        trace = (CORPUS / "pt/kvm-host-guest/snapshot.pt").read_bytes()
        self.repeat(f"{name}.pt", trace[trace.index(PSB) : trace.rindex(PSB, 0, size)], size)
        return {}

    def repeat_process(self, name: str, case: str, size: int) -> Truth:
        instructions, mappings = CAPTURES[case]
        self.copy_executables(case, name, [file for file, *_ in mappings])
        trace = (CORPUS / "pt" / case / "pt.bin").read_bytes()
        copies = self.repeat(f"{name}.pt", trace[trace.index(PSB) :], size)
        maps, arguments = "", f"{name}.pt"
        for file, offset, length, address in mappings:
            maps += f"{name}/{file} {offset:#x} {length:#x} {address:#x}\n"
            arguments += f" --raw {name}/{file}:{offset:#x}-{offset + length:#x}:{address:#x}"
        (self.folder / f"{name}.pt.maps").write_text(maps)
        return {"input": arguments, "instructions": instructions * copies}

    def repeat_arm(self, name: str, size: int) -> Truth:
        self.copy_executables("ric-fib", name, ["fib", "ld-2.31.so", "libc-2.31.so"])
        source = CORPUS / "coresight/ric-fib-1"
        for file in source.glob("*.ini"):
            shutil.copyfile(file, self.folder / name / file.name)
        copies = self.repeat(f"{name}/cstrace.bin", (source / "cstrace.bin").read_bytes(), size)
        return {"input": name, "instructions": FIB_INSTRUCTIONS * copies}
