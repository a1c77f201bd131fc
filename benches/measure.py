"""Runs whole processes, checks what they print, and measures them."""

import json
import os
import re
import shlex
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from model import BenchError, Cost, Job

MEMORY_POLL_SECONDS = 0.001


def memory_file() -> IO[bytes]:
    """Unlike a pipe, it needs no reader that would compete with the tool for a core."""
    return open(os.memfd_create("output"), "w+b")


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def wait(process: subprocess.Popen[bytes], start: float) -> Cost:
    # Until it is reaped, a process still shows its main thread's own time.
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    seconds = time.perf_counter() - start
    main_thread_ns = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    cpu_seconds, resident_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    return Cost(seconds, cpu_seconds, main_thread_ns / 1e9, usage.ru_nvcsw, resident_mb)


class Workload:
    """A trace with its truth, on which jobs are run."""

    def __init__(self, folder: Path, name: str, programs: Mapping[str, Path]) -> None:
        self.folder = folder
        self.name = name
        self.programs = programs
        self.truth = json.loads((folder / f"{name}.truth.json").read_text())
        for kind in ("packets", "calls"):
            if (from_a_peer := folder / f"{name}.{kind}.json").exists():
                self.truth |= json.loads(from_a_peer.read_text())

    def arguments(self, job: Job) -> list[str]:
        command = job.command.replace("{input}", self.truth.get("input", "{workload}.data"))
        return [word.format(workload=self.name, **self.programs) for word in command.split()]

    def warm_page_cache(self) -> None:
        traces = [*self.folder.glob(f"{self.name}.*"), *self.folder.glob(f"{self.name}/*")]
        for file in [*traces, *(Path(each["file"]) for each in self.truth.get("mappings", []))]:
            if file.is_file():
                file.read_bytes()

    def run(self, job: Job) -> Cost:
        """Gives the cost from start to exit, if the job's answer is right."""
        arguments = self.arguments(job)
        with memory_file() as out, memory_file() as messages:
            sinks: dict[str, IO[bytes] | int] = {
                "text": out,
                "line count": subprocess.PIPE,
                "nothing": subprocess.DEVNULL,
            }
            start = time.perf_counter()
            with subprocess.Popen(
                arguments, cwd=self.folder, stdout=sinks[job.keeps], stderr=messages
            ) as process:
                if process.stdout:
                    out.write(subprocess.check_output(["wc", "-l"], stdin=process.stdout))
                cost = wait(process, start)
            output = text_of(out)
            if process.returncode or not job.is_right(output, self.truth):
                raise BenchError(
                    f"{shlex.join(arguments)} did not decode correctly "
                    f"(status {process.returncode})\n{output[:300]}{text_of(messages)[:300]}"
                )
        return cost

    def peak_memory_mb(self, job: Job, field: str = "RssAnon") -> float:
        """The most resident memory that is not mapped files, or of another `field` of the status.

        The kernel keeps no such peak, so it is sampled, in a run that is not timed.
        """
        peak_kib = 0
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            self.arguments(job), cwd=self.folder, stdout=quiet, stderr=quiet
        ) as process:
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                if found := re.search(rf"{field}:\s*(\d+)", status):
                    peak_kib = max(peak_kib, int(found[1]))
                time.sleep(MEMORY_POLL_SECONDS)
        if process.returncode:
            raise BenchError(f"{shlex.join(self.arguments(job))} failed")
        return peak_kib * 1024 / 1e6
