#!/usr/bin/env python3
"""Compares auxtrace's speed and memory with its peers'. See README.md."""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from building import build_auxtrace, build_peers, install_packages
from checks import Checks
from comparisons import SECTIONS
from measure import Workload
from model import BenchError, Cost, Results, Section, Tool
from tables import print_memory
from workloads import EXECUTABLES, Maker, small_stand_in


def sections_with(texts: Sequence[str]) -> list[Section]:
    sections = []
    for section in SECTIONS:
        chosen = tuple(
            each
            for each in section.comparisons
            if any(text in section.title or text in each.name for text in texts)
        )
        if chosen:
            sections.append(replace(section, comparisons=chosen))
    return sections


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", type=Path, metavar="DIR", help="keep traces and passed checks here")
    add("--auxtrace", type=Path, metavar="FILE", help="measure this binary; do not build one")
    add("--rounds", type=int, default=7, metavar="N", help="timed runs of each tool (default 7)")
    budget = "give a tool no more rounds on a workload than fit in this time"
    add("--budget", type=float, default=math.inf, metavar="SECONDS", help=budget)
    add("--only", action="append", metavar="TEXT", help="only sections or rows with this text")
    add("--small", action="store_true", help="use tiny workloads, to try the benchmark itself")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--prepare", action="store_true", help="do all that needs no idle machine, and stop")
    add("--skip-checks", action="store_true", help="leave out the untimed checks and memory")
    add("--check", action="store_true", help="run every tool on tiny workloads; none may fail")
    options = parser.parse_args()
    if options.rounds < 1 or not options.budget >= 0:
        parser.error("--rounds must be at least 1, and --budget at least 0")
    if options.check:
        options.small, options.rounds = True, 1
    options.sections = sections_with(options.only or [""])
    if not options.sections:
        parser.error("the sections are: " + "; ".join(each.title for each in SECTIONS))
    return options


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else os.uname().machine}, {len(os.sched_getaffinity(0))} cores"


class Benchmark:
    """The workloads of a run, and the tools that have failed on them."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        install_packages()
        auxtrace = (options.auxtrace or build_auxtrace()).resolve()
        maker = Maker(folder, {"auxtrace": auxtrace, "peers": build_peers()})
        self.options = options
        self.checks = Checks(folder, reuse=not options.check)
        self.failed: list[tuple[Tool, str]] = []
        self.workloads = {
            name: maker.get(small_stand_in(name) if options.small else name)
            for section in options.sections
            for name in section.tools_by_workload()
        }

    @contextmanager
    def noting_failure(self, tool: Tool, name: str) -> Iterator[None]:
        try:
            yield
        except BenchError as error:
            print(f"{name}: {error}", file=sys.stderr)
            self.failed.append((tool, name))

    def check(self, section: Section) -> dict[tuple[Tool, str], float]:
        """Runs the proofs, and gives the peak memory of our commands."""
        peaks = {}
        for name, tools in section.tools_by_workload().items():
            if workload := self.workloads[name]:
                for tool in tools:
                    with self.noting_failure(tool, name):
                        self.checks.prove(workload, tool.proof or tool.timed)
                        if tool.threads:
                            peaks[tool, name] = self.checks.peak_memory_mb(workload, tool)
        return peaks

    def take_turns(self, name: str, workload: Workload, tools: Sequence[Tool]) -> Results:
        workload.warm_page_cache()
        costs: dict[Tool, list[Cost]] = {tool: [] for tool in tools}
        for number in range(self.options.rounds):
            first = number % len(tools)
            for tool in [*tools[first:], *tools[:first]]:
                spent = [cost.seconds for cost in costs[tool]]
                fits = not spent or sum(spent) + min(spent) <= self.options.budget
                if fits and (tool, name) not in self.failed:
                    with self.noting_failure(tool, name):
                        costs[tool].append(workload.run(tool.timed))
        return {
            (tool, name): f"{tool.name} fails" if (tool, name) in self.failed else costs[tool]
            for tool in tools
        }

    def measure(self, section: Section) -> Results:
        results: dict[tuple[Tool, str], list[Cost] | str] = {}
        for name, tools in section.tools_by_workload().items():
            if workload := self.workloads[name]:
                results.update(self.take_turns(name, workload, tools))
            else:
                results.update({(tool, name): "not run" for tool in tools})
        return results


def main(options: argparse.Namespace, scratch: Path) -> None:
    benchmark = Benchmark(options, (options.workloads or scratch).resolve())
    # A third core would flatter two threads, by taking the thread that joins their results.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    size = "Tiny workloads: the figures mean nothing. " if options.small else ""
    print(f"{size}{describe_machine()}. Medians, with their ranges.", flush=True)
    if absent := [name for name, workload in benchmark.workloads.items() if not workload]:
        print(f"Not run, for want of files in {EXECUTABLES}: {', '.join(absent)}.")
    if not options.skip_checks:
        peaks = {}
        for section in options.sections:
            print(f"Checking: {section.title}", file=sys.stderr)
            peaks.update(benchmark.check(section))
        print("\n### Memory apart from mapped files")
        print_memory(peaks)
    if not options.prepare:
        for section in options.sections:
            print(f"\n### {section.title}", flush=True)
            section.show(section, benchmark.measure(section))
    fatal = [f"{it.name} on {name}" for it, name in benchmark.failed if it.threads or options.check]
    if fatal:
        raise BenchError("wrong decodes: " + "; ".join(dict.fromkeys(fatal)))


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory(prefix="auxtrace-bench-") as temporary:
            main(parse_arguments(), Path(temporary))
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"benches: {error}")
