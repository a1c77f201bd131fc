"""What runs on workers. Parts come and go as bytes, so workers share only the recordings."""

import json
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import _children
from ._results import FleetError, RefusedError, Result

WRONG_USAGE = 2
DAMAGED = 3


@dataclass(frozen=True)
class Command:
    program: str
    words: tuple[str, ...]
    folder: Path
    """Where relative paths start, on the workers that have it."""

    def call(self, *arguments: str | Path) -> Result:
        folder = self.folder if self.folder.is_dir() else Path.cwd()
        try:
            done = _children.call([self.program, *arguments], folder)
        except OSError as error:
            raise FleetError(f"a worker cannot run {self.program}: {error.strerror}") from None
        status, said = done.returncode, done.stderr.decode(errors="backslashreplace")
        if status in (0, DAMAGED):
            return Result(output=done.stdout, warnings=said, left_out={}, is_damaged=status != 0)
        if status < 0:
            raise RefusedError(f"{self.program} was stopped: {signal.strsignal(-status)}")
        reason = said.rpartition("auxtrace: error: ")[2].strip() or f"exit status {status}"
        # The name of a scratch file would tell the user nothing.
        reason = re.sub(r"^.*?/\d+\.part: ", "a part ", reason, count=1)
        raise (FleetError if status == WRONG_USAGE else RefusedError)(reason)


def sizes(recordings: Sequence[Path]) -> list[int]:
    return [_size(recording) for recording in recordings]


def _size(recording: Path) -> int:
    try:
        files = recording.iterdir() if recording.is_dir() else [recording]
        return sum(file.stat().st_size for file in files)
    except OSError:
        # Its one shard will say what is wrong.
        return 0


def time_unit(command: Command, recording: Path) -> str | None:
    try:
        # Of the commands that tell it, this one decodes nothing.
        seams = command.call("stitch", "--json", "--jobs", "1", "--", recording)
    except RefusedError:
        # Its shards will say what is wrong.
        return None
    return str(json.loads(seams.output)["time_unit"])


def shard(command: Command, recording: Path, number: int, count: int) -> bytes:
    with _children.scratch() as folder:
        part = folder / "part"
        options = ["--jobs", "1", "--shard", f"{number}/{count}"]
        command.call(*command.words, *options, "-o", part, "--", recording)
        return part.read_bytes()


def merge(command: Command, *parts: bytes) -> bytes:
    with _children.scratch() as folder:
        merged = folder / "merged"
        command.call("merge", "--partial", "-o", merged, *_store(parts, folder))
        return merged.read_bytes()


def finish(command: Command, *parts: bytes) -> Result:
    options = [word for word in ("--strict",) if word in command.words]
    with _children.scratch() as folder:
        files = _store(parts, folder)
        if command.words[0] != "export":
            return command.call("merge", *options, *files)
        # Not every format may go to standard output.
        output = folder / "output"
        result = command.call("merge", *options, "-o", output, *files)
        return replace(result, output=output.read_bytes())


def _store(parts: Sequence[bytes], folder: Path) -> list[Path]:
    files = [folder / f"{number}.part" for number in range(len(parts))]
    for file, part in zip(files, parts, strict=True):
        file.write_bytes(part)
    return files
