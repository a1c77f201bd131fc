"""A cluster gives what one machine gives."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import auxtrace_fleet
from auxtrace_fleet import FleetError, Result, _job
from conftest import (
    AUXTRACE,
    DEMO,
    PATIENCE,
    Cluster,
    alone,
    has_ended,
    script,
    started,
    wait_until,
)

PT, ARM = DEMO / "perf.data", DEMO / "arm64.data"
LCOV = ["export", "--format", "lcov"]


def run(cluster: Cluster, command: list[str], *recordings: Path, **options: object) -> Result:
    options = {"scheduler": cluster.client, "auxtrace": AUXTRACE, **options}
    return auxtrace_fleet.run(command, recordings, **options)


@pytest.mark.parametrize("command", [["stats", "--json"], ["report"], ["calls"], LCOV], ids=str)
def test_shards_give_the_result_of_one_machine(cluster: Cluster, command: list[str]) -> None:
    result = run(cluster, command, PT, shards=_job.FAN_IN + 1)
    assert result.output == alone(*command, PT)
    assert not result.left_out


def test_recordings_add_up_through_several_levels(
    cluster: Cluster, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(_job, "FAN_IN", 2)
    result = run(cluster, ["stats", "--json"], PT, ARM, shards=5)
    truths = [json.loads(it.with_suffix(".truth.json").read_text()) for it in (PT, ARM)]
    assert json.loads(result.output)["instructions"] == sum(it["instructions"] for it in truths)


def test_a_killed_worker_changes_nothing_and_leaves_nothing(tmp_path: Path) -> None:
    # The first worker to begin a third shard hangs in it, holding the parts of two.
    hanging = script(
        tmp_path / "auxtrace",
        """echo "$*" | grep -o '[0-9]*/12 ' >>"$here/by-$PPID"
        if [ "$(wc -l <"$here/by-$PPID")" = 3 ] && mkdir "$here/once" 2>/dev/null; then
            echo $PPID $$ >"$here/once/pids" && mv "$here/once/pids" "$here" && exec sleep 600
        fi""",
    )
    with ThreadPoolExecutor() as threads, started(tmp_path) as cluster:
        job = threads.submit(run, cluster, ["calls"], PT, shards=12, auxtrace=hanging)
        wait_until((tmp_path / "pids").exists)
        victim, child = map(int, (tmp_path / "pids").read_text().split())
        orphan = psutil.Process(child)
        cluster.workers.pop(victim).kill()
        result = job.result(PATIENCE)

        assert (result.output, result.left_out) == (alone("calls", PT), {})
        (survivor,) = cluster.workers
        lost, done = ((tmp_path / f"by-{pid}").read_text().split() for pid in (victim, survivor))
        assert len(lost) == 3 and set(lost) <= set(done)
        wait_until(lambda: has_ended(orphan))
        wait_until(lambda: len(list(cluster.scratch.glob("auxtrace-fleet-*"))) == 1)


def test_one_failing_shard_leaves_out_its_whole_recording(cluster: Cluster, tmp_path: Path) -> None:
    failing = script(tmp_path / "auxtrace", 'case "$*" in *" 2/3 "*arm64.data) kill -9 $$; esac')
    result = run(cluster, ["report"], ARM, PT, shards=3, auxtrace=failing)
    assert result.output == alone("report", PT)
    assert result.left_out == {str(ARM): f"{failing} was stopped: Killed"}


@pytest.mark.parametrize(
    "command", [["calls"], ["report", "-g"], ["export", "--format", "folded", "--weight", "time"]]
)
def test_a_recording_in_another_unit_is_left_out(cluster: Cluster, command: list[str]) -> None:
    result = run(cluster, command, ARM, PT, DEMO / "absent.data")
    assert result.output == alone(*command, PT)
    assert list(result.left_out) == [str(DEMO / "absent.data"), str(ARM)]
    assert "not in nanoseconds" in result.left_out[str(ARM)]


def test_a_copy_of_a_recording_is_not_counted_twice(cluster: Cluster, tmp_path: Path) -> None:
    copy = Path(shutil.copy(PT, tmp_path))
    with pytest.raises(FleetError, match=r"repeats shard 1/1 of .*perf\.data"):
        run(cluster, ["stats"], PT, copy)
    with pytest.raises(FleetError, match="named twice"):
        run(cluster, ["stats"], PT, PT)


def test_strict_finds_damage(cluster: Cluster, tmp_path: Path) -> None:
    without_code = Path(shutil.copy(PT, tmp_path))
    result = run(cluster, ["stats", "--strict"], without_code, shards=2)
    assert result.is_damaged and "decode error" in result.warnings and not result.left_out
    assert not run(cluster, ["stats", "--strict"], PT).is_damaged


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        (["script"], {}, "must start with"),
        (["export", "--format", "parquet"], {}, "not merged"),
        (["export", "--format", "perfetto"], {}, "take no --shard"),
        (["report", "--no-such-option"], {}, "--no-such-option"),
        (["report"], {"shards": 0}, "at least one shard"),
        (["report"], {"auxtrace": "/no/auxtrace"}, "cannot run /no/auxtrace"),
    ],
)
def test_a_wrong_job_has_no_result(
    cluster: Cluster, command: list[str], options: dict[str, object], message: str
) -> None:
    with pytest.raises(FleetError, match=message):
        run(cluster, command, PT, **options)


def test_the_number_of_shards_follows_the_size(
    cluster: Cluster, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(_job, "SHARD_BYTES", PT.stat().st_size // 3 + 1)
    logging = script(tmp_path / "auxtrace", 'echo "$*" | grep -o " [0-9]*/[0-9]* " >>"$here/log"')
    run(cluster, ["stats"], PT, auxtrace=logging)
    assert sorted((tmp_path / "log").read_text().split()) == ["1/3", "2/3", "3/3"]
    assert [_job.shards_for(size, threads=100) for size in (0, 1 << 40)] == [1, 100]
