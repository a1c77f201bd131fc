"""What a benchmark is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

Truth = Mapping[str, Any]
"""What is known of a workload without our decoder."""


@dataclass(frozen=True)
class Job:
    """A command, and how to tell from what it prints that it decoded the workload correctly.

    The command runs in the workloads' folder. `{workload}` stands for the workload's name,
    `{input}` for the arguments that name it and its code to us, `{auxtrace}` for our binary and
    `{peers}` for the folder of built peers.
    """

    command: str
    is_right: Callable[[str, Truth], bool]
    keeps: Literal["text", "line count", "nothing"] = "text"
    """What `is_right` gets of the output, which may be gigabytes long."""


@dataclass(frozen=True)
class Tool:
    """One way to decode a workload."""

    name: str
    timed: Job
    proof: Job | None = None
    """A stricter check that is run once and not timed."""
    threads: int | None = None
    """Peers have none."""
    limit_seconds: float | None = None
    may_fail: bool = False
    """Whether its targets hold only where it succeeds."""


@dataclass(frozen=True)
class Comparison:
    """How many times as fast `ours` is as `peer`."""

    ours: Tool
    peer: Tool
    workloads: tuple[str, ...]
    target: float | None = None
    """The least geometric mean that is acceptable."""
    floor: float | None = None
    """The least ratio that is acceptable on any workload."""

    @property
    def name(self) -> str:
        return f"{self.ours.name} vs {self.peer.name}"


@dataclass(frozen=True)
class Cost:
    """What one run of a process took."""

    seconds: float
    cpu_seconds: float
    main_thread_seconds: float
    voluntary_switches: int
    resident_mb: float
    """The peak, with mapped files. It is no less than what the benchmark itself had."""


Results = Mapping[tuple[Tool, str], list[Cost] | str]
"""For a tool on a workload, each round's cost, or why there is none."""


@dataclass(frozen=True)
class Section:
    """Comparisons whose tools take turns, and how to show them."""

    title: str
    show: Callable[["Section", Results], None]
    comparisons: tuple[Comparison, ...]

    def tools_by_workload(self) -> dict[str, list[Tool]]:
        plan: dict[str, list[Tool]] = {}
        for comparison in self.comparisons:
            for workload in comparison.workloads:
                tools = plan.setdefault(workload, [])
                tools += [tool for tool in (comparison.ours, comparison.peer) if tool not in tools]
        return plan


class BenchError(Exception):
    """A tool failed, or decoded wrongly."""
