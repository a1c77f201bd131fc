"""Real clusters on loopback. AUXTRACE names the program, by default the debug build."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from distributed import Client

ROOT = Path(__file__).resolve().parents[2]
AUXTRACE = str(Path(os.environ.get("AUXTRACE", ROOT / "target/debug/auxtrace")).absolute())
DEMO = ROOT / "testdata/demo"
TOOLS = Path(sys.executable).parent
PATIENCE = 120


@dataclass
class Cluster:
    client: Client
    workers: dict[int, subprocess.Popen[bytes]]
    scratch: Path


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def has_ended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def alone(*words: str | Path) -> bytes:
    """What one machine prints."""
    return subprocess.run([AUXTRACE, *words], stdout=subprocess.PIPE, check=True).stdout


def script(path: Path, before: str) -> str:
    """A stand-in for auxtrace, which runs the shell commands `before` first."""
    path.write_text(f'#!/bin/sh\nhere=$(dirname "$0")\n{before}\nexec "{AUXTRACE}" "$@"\n')
    path.chmod(0o755)
    return str(path)


@contextmanager
def started(folder: Path) -> Iterator[Cluster]:
    """A scheduler and two workers, each a process of its own."""
    address, scratch = folder / "scheduler.json", folder / "scratch"
    scratch.mkdir()
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", str(address)]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    worker = ["worker", "--nthreads", "1", "--no-nanny"]
    processes = [
        subprocess.Popen([TOOLS / "dask", *role, *common], env=environment)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        wait_until(address.exists)
        with Client(scheduler_file=str(address), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=PATIENCE)
            yield Cluster(client, {process.pid: process for process in processes[1:]}, scratch)
    finally:
        for process in reversed(processes):
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with started(tmp_path_factory.mktemp("cluster")) as running:
        yield running
