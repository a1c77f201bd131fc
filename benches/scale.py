#!/usr/bin/env python3
"""Measures time and memory on a trace of gigabytes, and seeking in it. See README.md."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from statistics import median
from typing import IO

from building import build_auxtrace
from long_trace import BUSY_CPUS, CPUS, generate
from measure import Workload
from model import BenchError, Job, Truth
from run import describe_machine
from tables import print_table, verdict

STANDARD_MB, GROWTH = 20, 10
MOST_RESIDENT_MB = 1000
MOST_TIME_GROWTH, MOST_MEMORY_GROWTH = 11, 1.5
FAILING_MEMORY_GROWTH = 2.5
"""Peaks of a few dozen megabytes vary by a fifth, so a near miss is only marked."""
WINDOW_NS, MOST_WINDOW_PERCENT = 1_000_000, 2
COMPARED_ROUND = 1
"""Reaching a later window in the whole listing takes longer, and shows nothing more."""
LISTING = "{auxtrace} script {input} --itrace=b --ns -F time,ip,addr"


def stats_are_right(output: str, truth: Truth) -> bool:
    found = json.loads(output)
    counts = all(found[key] == truth[key] for key in ("instructions", "taken_branches"))
    return counts and (found["threads"], len(found["streams"])) == (truth["processes"], CPUS)


def report_is_right(output: str, truth: Truth) -> bool:
    counts = [function["instructions"] for function in json.loads(output)["functions"]]
    return bool(sum(counts) == truth["instructions"])


def calls_are_right(output: str, truth: Truth) -> bool:
    calls = {function["name"]: function["calls"] for function in json.loads(output)["functions"]}
    return (calls.get("main"), calls.get("handle")) == (truth["processes"], truth["requests"])


JOBS = {
    "stats": Job("{auxtrace} stats --json --strict {input}", stats_are_right),
    "report": Job("{auxtrace} report --json --strict {input}", report_is_right),
    "calls": Job("{auxtrace} calls --json --strict {input}", calls_are_right),
}


def window(trace: Workload, number: int) -> range:
    """A millisecond in the middle of a round, when all of its CPUs are busy."""
    truth = trace.truth
    start = truth["first_ns"] + round(number * truth["round_ns"])
    start += (truth["busy_ns"] - WINDOW_NS) // 2
    return range(start, start + WINDOW_NS)


def selected(times: range) -> Job:
    first, last = (f"{ns // 10**9}.{ns % 10**9:09}" for ns in (times[0], times[-1]))
    return Job(f"{LISTING} --time {first},{last}", lambda *_: True, keeps="nothing")


def time_of(line: bytes) -> int:
    return int(line[: line.index(b":")].replace(b".", b""))


def lines_during(listing: IO[bytes], times: range) -> Iterator[bytes]:
    """Reads as far as `times`. Splitting all that precedes them into lines would take long."""
    while block := listing.read(1 << 20) + listing.readline():
        last = time_of(block[block.rfind(b"\n", 0, -1) + 1 :])
        if last >= times.start:
            yield from (line for line in block.splitlines(True) if time_of(line) in times)
        if last >= times.stop:
            return


def compare_window(trace: Workload) -> int:
    """Gives the number of branches in a window, if they are those of the whole listing."""
    times, count = window(trace, COMPARED_ROUND), 0
    whole, part = (
        subprocess.Popen(trace.arguments(job), cwd=trace.folder, stdout=subprocess.PIPE)
        for job in (Job(LISTING, lambda *_: True), selected(times))
    )
    with whole, part:
        assert whole.stdout and part.stdout
        for expected, found in zip_longest(lines_during(whole.stdout, times), part.stdout):
            count += 1
            if found != expected:
                raise BenchError(f"branch {count} of the window is {found!r}, not {expected!r}")
    if not count:
        raise BenchError("the window is empty")
    return count


class Scale:
    """Gathers the rows of the results."""

    def __init__(self, folder: Path, auxtrace: Path, rounds: int) -> None:
        self.folder, self.auxtrace, self.rounds = folder, auxtrace, rounds
        self.rows = [["Measure", "Result", "Target"]]
        self.has_too_much_memory = False

    def trace(self, megabytes: int) -> Workload:
        name = f"server-{megabytes}"
        if not (self.folder / f"{name}.truth.json").exists():
            generate(self.folder / f"{name}.data", megabytes * 10**6)
        with (self.folder / f"{name}.data").open("rb") as file:
            while file.read(1 << 20):
                pass
        return Workload(self.folder, name, {"auxtrace": self.auxtrace})

    def growth(self) -> None:
        traces = [self.trace(STANDARD_MB), self.trace(STANDARD_MB * GROWTH)]
        sizes = f"{STANDARD_MB * GROWTH} MB against {STANDARD_MB} MB"
        for name, job in JOBS.items():
            pairs = [[trace.run(job).seconds for trace in traces] for _ in range(self.rounds)]
            ratio = median(larger / smaller for smaller, larger in pairs)
            target = verdict(f"at most {MOST_TIME_GROWTH}", ratio <= MOST_TIME_GROWTH)
            self.rows.append([f"`{name}`, time on {sizes}", f"{ratio:.1f} times", target])
            smaller, larger = (trace.peak_memory_mb(job, "VmHWM") for trace in traces)
            result = f"{larger / smaller:.2f} times: {larger:.0f} MB"
            is_met = larger <= smaller * MOST_MEMORY_GROWTH
            target = verdict(f"at most {MOST_MEMORY_GROWTH}", is_met)
            self.rows.append([f"`{name}`, memory", result, target])
            self.has_too_much_memory |= larger > smaller * FAILING_MEMORY_GROWTH

    def length(self, megabytes: int) -> None:
        trace = self.trace(megabytes)
        costs = {name: trace.run(job) for name, job in JOBS.items()}
        for name, cost in costs.items():
            result = f"{cost.seconds:.1f} s ({cost.cpu_seconds:.1f} of CPU), "
            result += f"{cost.resident_mb:.0f} MB"
            is_met = cost.resident_mb < MOST_RESIDENT_MB
            self.rows.append([f"`{name}` of {megabytes} MB", result, verdict("under 1 GB", is_met)])
            self.has_too_much_memory |= not is_met
        rounds, branches = trace.truth["rounds"], compare_window(trace)
        for place, number in (
            ("start", COMPARED_ROUND),
            ("middle", rounds // 2),
            ("end", rounds - 1),
        ):
            job = selected(window(trace, number))
            seconds = median(trace.run(job).seconds for _ in range(self.rounds))
            percent = 100 * seconds / costs["stats"].seconds
            target = verdict(f"under {MOST_WINDOW_PERCENT}%", percent < MOST_WINDOW_PERCENT)
            result = f"{seconds:.3f} s, {percent:.1f}% of `stats`"
            self.rows.append([f"`script` of 1 ms at the {place}", result, target])
        print(f"{describe_machine()}. {CPUS} CPUs, of which {BUSY_CPUS} are busy at a time.")
        print(f"{trace.truth['instructions']:,} instructions; {branches:,} branches in a window.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--auxtrace", type=Path, metavar="FILE", help="measure this binary")
    parser.add_argument("--workloads", type=Path, metavar="DIR", help="keep the traces here")
    parser.add_argument("--megabytes", type=int, default=4000, metavar="N", help="default 4000")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="default 5")
    parser.add_argument("--check", action="store_true", help="one round, on a small trace")
    options = parser.parse_args()
    if options.check:
        options.megabytes, options.rounds = STANDARD_MB * GROWTH, 1
    if options.rounds < 1 or options.megabytes < STANDARD_MB * GROWTH:
        parser.error(f"it needs at least one round and {STANDARD_MB * GROWTH} megabytes")
    with tempfile.TemporaryDirectory(prefix="auxtrace-bench-") as temporary:
        folder = (options.workloads or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        scale = Scale(folder, (options.auxtrace or build_auxtrace()).resolve(), options.rounds)
        scale.growth()
        scale.length(options.megabytes)
    print_table(scale.rows)
    if scale.has_too_much_memory:
        raise BenchError("memory grows with the trace")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"benches: {error}")
