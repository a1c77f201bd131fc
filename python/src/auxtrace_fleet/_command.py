"""The `auxtrace-fleet` command."""

import argparse
import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ._job import run
from ._results import FleetError
from ._tasks import DAMAGED

INCOMPLETE = 4
INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="auxtrace-fleet",
        usage="%(prog)s [OPTION...] [RECORDING...] -- COMMAND [ITS OPTION...]",
        description="Runs auxtrace's stats, report, calls or export on a Dask cluster.",
        epilog="Exit status: 0 if every recording is in the result; 1 if there is no result; 2 for "
        "wrong usage; 3 for gaps or decode errors under --strict; 4 if recordings were left out.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("recordings", nargs="*", metavar="RECORDING", help="a path that every worker can read")
    add("--list", metavar="FILE", type=Path, help="a file with one more recording on each line")
    add("-o", "--output", metavar="FILE", type=Path, help="default: standard output")
    add("--scheduler", metavar="ADDRESS", help="default: a cluster on this machine")
    add("--shards", metavar="N", type=int, help="for each recording; default: by its size")
    add("--auxtrace", metavar="PATH", default="auxtrace", help="the program, on the workers")
    return parser


def main() -> int:
    parser, words = _parser(), sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    args, command = parser.parse_intermixed_args(words[:end]), words[end + 1 :]
    if not command:
        parser.error("give auxtrace's command after --, such as: -- report")
    try:
        return _run(args, command)
    except KeyboardInterrupt:
        return INTERRUPTED
    except (FleetError, OSError) as error:
        _complain(str(error))
        return 1


def _run(args: argparse.Namespace, command: list[str]) -> int:
    recordings = [*args.recordings, *(read_list(args.list) if args.list else [])]
    if args.output:
        _check_apart(args.output, [*recordings, args.list] if args.list else recordings)
    with _opened(args.output) as out:
        result = run(
            command,
            recordings,
            scheduler=args.scheduler,
            shards=args.shards,
            auxtrace=args.auxtrace,
        )
        sys.stderr.write(result.warnings)
        for name, reason in result.left_out.items():
            _complain(f"{name} is left out: {reason}")
        if result.left_out:
            kept = len(recordings) - len(result.left_out)
            _complain(f"the result sums only {kept} of {len(recordings)} recordings")
        out.write(result.output)
    return INCOMPLETE if result.left_out else DAMAGED if result.is_damaged else 0


def read_list(path: Path) -> list[str]:
    """The names on a file's lines. They need not be UTF-8, but Windows tools announce theirs."""
    text = path.read_bytes()
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = text.decode("utf-16", "replace").encode()
    lines = (line.strip() for line in text.removeprefix(codecs.BOM_UTF8).splitlines())
    return [os.fsdecode(line) for line in lines if line]


def _check_apart(output: Path, inputs: list[str | Path]) -> None:
    if output.is_file():
        for name in inputs:
            if os.path.exists(name) and (output.samefile(name) or output.parent.samefile(name)):
                raise FleetError(f"{output} is an input; name another output")


@contextmanager
def _opened(output: Path | None) -> Iterator[BinaryIO]:
    """Fails before the job if it cannot be written, and replaces a file only with a whole one."""
    if output is None or output == Path("-"):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif output.exists() and not output.is_file():
        with output.open("wb") as device:
            yield device
    else:
        output = output.resolve()
        beside = output.with_name(f".{output.name}.{os.getpid()}")
        try:
            with beside.open("xb") as file:
                yield file
            beside.replace(output)
        finally:
            beside.unlink(missing_ok=True)


def _complain(message: str) -> None:
    """File names are not trusted to be text."""
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message)
    print(f"auxtrace-fleet: error: {shown}", file=sys.stderr)
