"""How a job ends."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Result:
    """The sum of the recordings that could be read."""

    output: bytes
    """What the command writes for them on one machine."""
    warnings: str
    """What it prints on standard error."""
    left_out: Mapping[str, str]
    """The reason for each recording of which nothing is in the output, by its name as given."""
    is_damaged: bool
    """Whether the command has `--strict`, and found gaps or decode errors."""


class FleetError(Exception):
    """The job has no result."""


class RefusedError(FleetError):
    """auxtrace could not use its input. Other inputs may be sound."""
