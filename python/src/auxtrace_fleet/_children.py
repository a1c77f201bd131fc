"""Child processes and scratch folders that never outlive their worker."""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class _Janitor:
    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="auxtrace-fleet-")
        script = Path(__file__).with_name("_janitor.py")
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", script, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            process_group=0,
        )


_lock = threading.Lock()
_janitor: _Janitor | None = None


def _own_janitor() -> _Janitor:
    global _janitor
    with _lock:
        if _janitor is None or _janitor.process.poll() is not None:
            _janitor = _Janitor()
        return _janitor


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=_own_janitor().folder) as name:
        yield Path(name)


def call(arguments: Sequence[str | Path], folder: Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        arguments,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        process_group=_own_janitor().process.pid,
        check=False,
    )
