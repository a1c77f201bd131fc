"""Two trees of merges: one over each recording's shards, and one over the recordings.

A recording enters the second only when all its shards are in one part, so it counts whole or not
at all. Dask places the tasks, and runs again what a lost worker held.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from distributed import Client, Future, KilledWorker, LocalCluster, as_completed

from . import _tasks
from ._results import FleetError, RefusedError, Result
from ._tasks import Command

COMMANDS = ("stats", "report", "calls", "export")
FAN_IN = 16
SHARD_BYTES = 128 << 20
FEW_THREADS = 16
"""A cluster that is still growing is taken to have at least so many."""

T = TypeVar("T")


def run(
    command: Sequence[str],
    recordings: Iterable[str | os.PathLike[str]],
    *,
    scheduler: str | Client | None = None,
    shards: int | None = None,
    auxtrace: str = "auxtrace",
) -> Result:
    """Runs `command`, such as `["export", "--format", "lcov"]`, and sums `recordings`.

    `scheduler` is an address or a client; by default a cluster is started on this machine. Each
    recording is cut into `shards`, by default according to its size. `auxtrace` is the program's
    name or path on the workers.

    A recording that cannot be read is named in `Result.left_out`. Any other failure raises
    `FleetError`.
    """
    if isinstance(command, str) or isinstance(recordings, str):
        raise TypeError("the command and the recordings are lists, not strings")
    _check(command, shards)
    paths = _paths(recordings)
    with _connected(scheduler) as client:
        job = _Job(client, Command(auxtrace, tuple(command), Path.cwd()))
        try:
            return job.run(paths, shards)
        except KilledWorker as error:
            raise FleetError(f"workers kept dying during a merge: {error}") from error


def _check(command: Sequence[str], shards: int | None) -> None:
    if not command or command[0] not in COMMANDS:
        raise FleetError(f"the command must start with one of {', '.join(COMMANDS)}")
    if command[0] == "export" and {"parquet", "--format=parquet"} & {*command}:
        raise FleetError("parquet shards are not merged; write each with `auxtrace export --shard`")
    if shards is not None and shards < 1:
        raise FleetError("a recording needs at least one shard")


def _paths(recordings: Iterable[str | os.PathLike[str]]) -> dict[Path, str]:
    """Each recording's name as it was given, by its full path."""
    names: dict[Path, str] = {}
    for name in (os.fspath(recording) for recording in recordings):
        path = Path(name).absolute()
        if "\0" in name:
            raise FleetError(f"{name[:80]!r} is no file name")
        if path in names:
            raise FleetError(f"{name} is named twice")
        names[path] = name
    if not names:
        raise FleetError("name at least one recording")
    return names


@contextmanager
def _connected(scheduler: str | Client | None) -> Iterator[Client]:
    if isinstance(scheduler, Client):
        yield scheduler
        return
    with ExitStack() as stack:
        address = stack.enter_context(_local_cluster()) if scheduler is None else scheduler
        try:
            client = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise FleetError(f"cannot reach the scheduler at {scheduler}: {error}") from error
        yield stack.enter_context(client)


def _local_cluster() -> LocalCluster:
    """Tasks only wait for auxtrace, so one worker with a thread for each core is enough."""
    # Dask serves a health page even without a dashboard, by default on every interface.
    any_port = "127.0.0.1:0"
    return LocalCluster(
        n_workers=1,
        host="127.0.0.1",
        dashboard_address=any_port,
        scheduler_kwargs={"dashboard": False},
    )


def _needs_one_unit(words: Sequence[str]) -> bool:
    """Whether the command's parts hold call stacks with times, which merge only in one unit."""
    if words[0] == "report":
        return bool({"-g", "--call-graph", "--children"} & {*words})
    return (
        words[0] == "calls" or "--weight=time" in words or ("--weight", "time") in pairwise(words)
    )


def shards_for(size: int, threads: int) -> int:
    """Each shard opens the whole recording, so there are no more than can run at once."""
    return max(1, min(-(-size // SHARD_BYTES), max(threads, FEW_THREADS)))


class _Job:
    def __init__(self, client: Client, command: Command) -> None:
        self.client, self.command = client, command

    def run(self, names: dict[Path, str], shards: int | None) -> Result:
        left_out = self._in_odd_units(names)
        paths = [path for path, name in names.items() if name not in left_out]
        counts = [shards] * len(paths) if shards else self._shard_counts(paths)
        waiting = {
            self._recording(path, count): names[path]
            for path, count in zip(paths, counts, strict=True)
        }
        tree = _Tree(self)
        for part in as_completed(list(waiting), loop=self.client.loop):
            name, error = waiting.pop(part), part.exception()
            if error is None:
                tree.add(part)
            elif isinstance(error, RefusedError | KilledWorker):
                left_out[name] = str(error)
            else:
                raise FleetError(str(error)) from error
        left_out = dict(sorted(left_out.items()))
        if len(left_out) == len(names):
            reasons = "".join(f"\n{name}: {reason}" for name, reason in left_out.items())
            raise FleetError(f"no recording could be read:{reasons}")
        result: Result = self.submit(_tasks.finish, *tree.tops()).result()
        return replace(result, left_out=left_out)

    def submit(self, task: Callable[..., T], *arguments: object, priority: int = 0) -> Future[T]:
        # Not pure: a file may have changed since another job read it.
        return self.client.submit(task, self.command, *arguments, pure=False, priority=priority)

    def _in_odd_units(self, names: dict[Path, str]) -> dict[str, str]:
        """The recordings whose times cannot be added to those of most, each with the reason."""
        if len(names) == 1 or not _needs_one_unit(self.command.words):
            return {}
        units = self.client.gather([self.submit(_tasks.time_unit, path) for path in names])
        if units.count("ns") >= units.count("ticks"):
            odd, reason = "ticks", "its times are not in nanoseconds, as those of the others are"
        else:
            odd, reason = "ns", "its times are in nanoseconds, and those of the others are not"
        return {name: reason for name, it in zip(names.values(), units, strict=True) if it == odd}

    def _shard_counts(self, paths: list[Path]) -> list[int]:
        # The recordings need not be visible from here.
        sizes = self.client.submit(_tasks.sizes, paths, pure=False).result()
        threads = sum(self.client.nthreads().values())
        return [shards_for(size, threads) for size in sizes]

    def _recording(self, path: Path, count: int) -> Future[bytes]:
        tree = _Tree(self)
        for number in range(1, count + 1):
            tree.add(self.submit(_tasks.shard, path, number, count))
        tops = tree.tops()
        return tops[0] if len(tops) == 1 else tree.merge(tops)


class _Tree:
    """Merges parts as they come, holding fewer than `FAN_IN` of each height."""

    def __init__(self, job: _Job) -> None:
        self.job = job
        self.levels: list[list[Future[bytes]]] = []

    def add(self, part: Future[bytes]) -> None:
        for level in self.levels:
            level.append(part)
            if len(level) < FAN_IN:
                return
            part = self.merge(level)
            level.clear()
        self.levels.append([part])

    def merge(self, parts: list[Future[bytes]]) -> Future[bytes]:
        # Merging frees memory, so it goes before more decoding.
        return self.job.submit(_tasks.merge, *parts, priority=1)

    def tops(self) -> list[Future[bytes]]:
        return [part for level in reversed(self.levels) for part in level]
