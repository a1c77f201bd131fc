"""Runs auxtrace on a Dask cluster, over one recording or thousands.

result = auxtrace_fleet.run(["report", "--json"], paths, scheduler="tcp://head:8786")
"""

from ._job import run
from ._results import FleetError, Result

__all__ = ["FleetError", "Result", "run"]
