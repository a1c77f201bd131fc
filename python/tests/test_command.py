"""The command, as a user types it."""

import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from auxtrace_fleet._command import read_list
from conftest import AUXTRACE, DEMO, PATIENCE, TOOLS, Cluster, alone, has_ended, script, wait_until

FLEET = TOOLS / "auxtrace-fleet"


def fleet(folder: Path, *words: str | Path) -> subprocess.CompletedProcess[bytes]:
    command = [FLEET, "--auxtrace", AUXTRACE, *words]
    return subprocess.run(command, cwd=folder, capture_output=True, timeout=PATIENCE, check=False)


def test_the_default_cluster_gives_the_result_of_one_machine() -> None:
    done = fleet(DEMO, "--shards", "3", "arm64.data", "--", "report")
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout == alone("report", DEMO / "arm64.data")


def test_the_default_cluster_stays_on_loopback_and_stops_on_ctrl_c(tmp_path: Path) -> None:
    hanging = script(tmp_path / "auxtrace", ': >"$here/started"; exec sleep 600')
    output = tmp_path / "out" / "report"
    output.parent.mkdir()
    command = [FLEET, "--auxtrace", hanging, "-o", output, DEMO / "perf.data", "--", "report"]
    process = psutil.Popen(["env", "--default-signal=INT", *command])
    try:
        wait_until((tmp_path / "started").exists)
        family = [process, *process.children(recursive=True)]
        sockets = [socket for it in family for socket in it.net_connections()]
    finally:
        process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    wait_until(lambda: all(map(has_ended, family)))
    assert not list(output.parent.iterdir())


def test_unreadable_recordings_are_named_and_the_rest_finish(
    cluster: Cluster, tmp_path: Path
) -> None:
    odd = ["-x", "a b;$(c)\udcff"]
    for source, name in zip(["perf.data", "arm64.data"], odd, strict=True):
        shutil.copy(DEMO / source, tmp_path / name)
    for program in ("demo", "demo-arm64"):
        shutil.copy(DEMO / program, tmp_path)
    (tmp_path / "cut.data").write_bytes((DEMO / "perf.data").read_bytes()[:50])
    names = "\n".join([odd[0], "cut.data", "", "absent\x1b.data", odd[1]])
    (tmp_path / "list").write_text(names, errors="surrogateescape")

    drcov = ["export", "--format", "drcov"]
    options = ["--scheduler", cluster.client.scheduler.address, "--shards", "2", "--list", "list"]
    done = fleet(tmp_path, *options, "-o", "merged", "--", *drcov)
    assert done.returncode == 4
    for said in (b"cut.data is left out", rb"absent\x1b.data is left out", b"only 2 of 4"):
        assert said in done.stderr
    alone(*drcov, "-o", tmp_path / "whole", *(tmp_path / name for name in odd))
    assert (tmp_path / "merged").read_bytes() == (tmp_path / "whole").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_may_come_from_windows(tmp_path: Path, encoding: str) -> None:
    (tmp_path / "list").write_bytes("one.data \r\n \r\n\tthe other.data".encode(encoding))
    assert read_list(tmp_path / "list") == ["one.data", "the other.data"]


def test_an_input_is_never_the_output(tmp_path: Path) -> None:
    recording = Path(shutil.copy(DEMO / "perf.data", tmp_path))
    done = fleet(tmp_path, "-o", "perf.data", recording, "--", "report")
    assert done.returncode == 1 and b"is an input" in done.stderr
    assert recording.read_bytes() == (DEMO / "perf.data").read_bytes()
