#!/usr/bin/env python3
"""Decodes 1,000 processes that map the same libraries, and counts opens. See README.md."""

import json
import re
import struct

from model import BenchError
from recordings import AUXTRACE, FIRST_TOOL_RECORD, MMAP2, around, records
from run import describe_machine
from stitching import Bench, run_script
from tables import print_table

PROCESSES = 1000
FIRST_PID = 100_000
UNUSED = b"/unused.so"
OURS = "./auxtrace report -j 1 many.data"
PERF = "perf script --itrace=e -i many.data"


def unused_mapping(mmap: bytes) -> bytes:
    """Another file at another address, in a record of the same size."""
    path = slice(72, mmap.index(0, 72))
    name = UNUSED.ljust(path.stop - path.start, b"\0")
    return mmap[:16] + struct.pack("<Q", 1 << 44) + mmap[24 : path.start] + name + mmap[path.stop :]


def multiply(file: bytes) -> bytes:
    """The records of one process, repeated under other process ids."""
    original = list(records(file))
    mmap = max((record for kind, record, _ in original if kind == MMAP2), key=len)
    own = [entry for entry in original if entry[0] < FIRST_TOOL_RECORD or entry[0] == AUXTRACE]
    out = [entry[1] for entry in original if entry not in own and len(entry[1]) > 8]
    for index in range(PROCESSES):
        pid = FIRST_PID + index
        for kind, record, trace in [(MMAP2, unused_mapping(mmap), b""), *own]:
            if kind == AUXTRACE:
                out += [record[:32], struct.pack("<II", index, pid), record[40:], trace]
            else:
                out.append(record.replace(mmap[8:16], struct.pack("<II", pid, pid)))
    return b"".join(out)


def crowd(file: bytes) -> bytes:
    data = multiply(file)
    head, tail = around(file, len(data))
    return head + data + tail


def opens(bench: Bench, command: str) -> list[str]:
    """The paths that the command tried to open, once its own libraries were loaded."""
    bench.run(f"strace -f -o calls -e trace=open,openat {command}")
    paths = re.findall(r'open.*?"(.*?)"', (bench.folder / "calls").read_text())
    return paths[paths.index("many.data") :]


def main(bench: Bench) -> None:
    bench.run("./mktrace --timeless -o one.data -- /bin/true")
    (bench.folder / "many.data").write_bytes(crowd((bench.folder / "one.data").read_bytes()))
    truth = json.loads((bench.folder / "one.truth.json").read_text())
    stats = json.loads(bench.run("./auxtrace stats --json --strict many.data"))
    if (stats["threads"], stats["instructions"]) != (PROCESSES, PROCESSES * truth["instructions"]):
        raise BenchError("auxtrace did not decode every process")
    if bench.run(PERF):
        raise BenchError("perf found errors in the trace")

    ours, theirs = opens(bench, OURS), opens(bench, PERF)
    needed = [image["path"] for image in stats["images"]]
    rows = [["File", "Our opens", "perf's"]]
    rows += [[it, str(ours.count(it)), str(theirs.count(it))] for it in [*needed, UNUSED.decode()]]
    print(f"{describe_machine()}. {PROCESSES:,} processes, {stats['instructions']:,} instructions.")
    print_table(rows)
    timed = bench.row("report -j 1 against perf", OURS, [PERF], 0.1)
    print_table([["Ours against theirs", "Seconds", "Times as long", "Target"], timed])
    if UNUSED.decode() in ours or any(ours.count(path) != 1 for path in needed):
        raise BenchError("a file was opened needlessly")


if __name__ == "__main__":
    run_script(main, __doc__, rounds=3)
