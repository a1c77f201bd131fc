#!/usr/bin/env python3
"""Makes a per-CPU recording of any length, with known totals. See README.md."""

import argparse
import json
import struct
import subprocess
import tempfile
from pathlib import Path

from model import BenchError, Truth
from recordings import (
    AUX,
    AUXTRACE,
    EXIT,
    FINISHED_ROUND,
    FIRST_TOOL_RECORD,
    ITRACE_START,
    SWITCH,
    around,
    records,
)
from stitching import TSC_BEFORE_TMA
from workloads import ENVIRONMENT, MAKE_WORKLOADS

CPUS, BUSY_CPUS = 32, 8
REQUESTS = 2200
FIRST_PID = 100_000
CRYSTAL_WRAP = 100 << 16
"""In TSC ticks. A shift by a multiple of it leaves TMA and MTC packets as they are."""
TSC_PER_NS = 2**31 / 894_784_853
TRAILER = struct.Struct("<IIQQQ")
"""Process, thread, time, CPU and event ID."""
SWITCH_OUT = 0x2000


def time_of(record: bytes) -> int:
    time: int = TRAILER.unpack(record[-TRAILER.size :])[2]
    return time


def switch(beside: bytes, misc: int) -> bytes:
    return struct.pack("<IHH", SWITCH, misc, 8 + TRAILER.size) + beside[-TRAILER.size :]


def moved(record: bytes, pid: int, cpu: int, delay_ns: int, aux_offset: int) -> bytes:
    """A kernel record of another process, on another CPU, at a later time."""
    body, kind = bytearray(record[: -TRAILER.size]), record[0]
    *_, time, _, event = TRAILER.unpack(record[-TRAILER.size :])
    if kind == AUX:
        struct.pack_into("<Q", body, 8, aux_offset)
    elif kind == EXIT:
        struct.pack_into("<4IQ", body, 8, pid, 1, pid, 1, time + delay_ns)
    elif kind != SWITCH:
        struct.pack_into("<II", body, 8, pid, pid)
    return bytes(body) + TRAILER.pack(pid, pid, time + delay_ns, cpu, event + cpu)


class Original:
    """One run of the server on CPU 0, in a recording that describes all CPUs."""

    def __init__(self, program: Path) -> None:
        source = Path(__file__).with_name("server.c")
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            subprocess.check_call(["cc", "-O1", "-o", program, source])
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "one.data")
            mktrace = [str(MAKE_WORKLOADS.with_name("mktrace")), f"--cpus={CPUS}", f"-o{data}"]
            subprocess.check_call([*mktrace, "--", program, str(REQUESTS)], env=ENVIRONMENT)
            self.file = data.read_bytes()
            self.truth = json.loads(data.with_suffix(".truth.json").read_text())
        found = list(records(self.file))
        pieces = [(record, trace) for kind, record, trace in found if kind == AUXTRACE]
        if len(pieces) != 1:
            raise BenchError("the server's trace does not fit in one record")
        self.piece, self.trace = pieces[0]
        tool = [it for kind, it, _ in found if kind >= FIRST_TOOL_RECORD]
        self.preamble = b"".join(it for it in tool if it[0] not in (AUXTRACE, FINISHED_ROUND))
        own = [it for kind, it, _ in found if kind < FIRST_TOOL_RECORD and time_of(it)]
        start = next(it for it in own if it[0] == ITRACE_START)
        self.own = [*own, switch(start, 0), switch(own[-1], SWITCH_OUT)]
        self.own.sort(key=time_of)
        self.stamps = [it.start() + 1 for it in TSC_BEFORE_TMA.finditer(self.trace)]
        self.first_ns = time_of(self.own[0])
        self.span_ns = time_of(self.own[-1]) - self.first_ns
        self.round_ticks = (int(self.span_ns * TSC_PER_NS) // CRYSTAL_WRAP + 1) * CRYSTAL_WRAP

    def trace_after(self, ticks: int) -> bytearray:
        trace = bytearray(self.trace)
        for at in self.stamps:
            tsc = int.from_bytes(trace[at : at + 7], "little") + ticks
            trace[at : at + 7] = tsc.to_bytes(7, "little")
        return trace


def generate(path: Path, size: int) -> Truth:
    """Writes rounds in which BUSY_CPUS processes run at once, on the next CPUs in turn."""
    one = Original(path.resolve().with_name("server"))
    rounds = -(-size // (BUSY_CPUS * len(one.trace)))
    (reference,) = struct.unpack_from("<Q", one.piece, 24)
    with path.open("wb") as out:
        start = out.write(around(one.file, 0)[0])
        out.write(one.preamble)
        for number in range(rounds):
            ticks = number * one.round_ticks
            trace, delay_ns = one.trace_after(ticks), round(ticks / TSC_PER_NS)
            for process in range(number * BUSY_CPUS, (number + 1) * BUSY_CPUS):
                pid, cpu, offset = FIRST_PID + process, process % CPUS, process // CPUS * len(trace)
                out.write(b"".join(moved(it, pid, cpu, delay_ns, offset) for it in one.own))
                place = struct.pack("<QQ4i", offset, reference + ticks, cpu, -1, cpu, 0)
                out.writelines([one.piece[:16], place, trace])
            out.write(struct.pack("<IHH", FINISHED_ROUND, 0, 8))
        head, tail = around(one.file, out.tell() - start)
        out.write(tail)
        out.seek(0)
        out.write(head)
    processes = rounds * BUSY_CPUS
    truth = {name: one.truth[name] * processes for name in ("instructions", "taken_branches")}
    truth |= {"processes": processes, "requests": REQUESTS * processes, "rounds": rounds}
    truth |= {"first_ns": one.first_ns, "busy_ns": one.span_ns}
    truth["round_ns"] = one.round_ticks / TSC_PER_NS
    path.with_suffix(".truth.json").write_text(json.dumps(truth, indent=1))
    return truth


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="OUT.data", help="also writes OUT.truth.json")
    parser.add_argument("megabytes", type=int, help="the least size of the trace")
    options = parser.parse_args()
    generate(options.output, options.megabytes * 10**6)
