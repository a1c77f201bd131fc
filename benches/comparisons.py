"""What is compared with what, and the targets. Sections run in this order."""

import commands as run
from model import Comparison, Section
from tables import print_crowding, print_ratios
from workloads import CAPTURES

PT = ("gzip", "python", "cc1")
ARM = ("arm64",)
UNUSUAL = ("clang", "python-psb0", *CAPTURES)
MANY_THREADS = 16
STATS = run.stats(1)
PARALLEL = (run.stats, run.report, run.branches, run.call_trace, run.calls)


def traced_with(variant: str) -> tuple[str, ...]:
    return tuple(f"{name}-{variant}" for name in PT)


DECODERS = (
    Comparison(STATS, run.LIBIPT, PT, target=12, floor=7),
    Comparison(STATS, run.LIBIPT_TIMED, traced_with("cyc"), target=8),
    Comparison(run.EDGES, run.IPTR, traced_with("noretcomp"), target=1.25),
    Comparison(run.EDGES, run.PTCOV, PT, target=8),
    Comparison(run.PACKETS, run.LIBIPT_PACKETS, PT, target=3),
    Comparison(STATS, run.PERF, PT),
)

ARM_AND_DEMO = (
    Comparison(STATS, run.PERF, ARM, target=30),
    Comparison(run.DEMO_REPORT, run.PERF_REPORT, ("demo",), target=1),
)

TWO_THREADS = (
    *(Comparison(tool(2), tool(1), PT, target=1.8) for tool in PARALLEL),
    Comparison(run.stats(2), STATS, ARM, target=1.8),
)

CROWDED = (
    *(Comparison(tool(MANY_THREADS), tool(2), PT) for tool in (*PARALLEL, run.edges)),
    Comparison(run.stats(MANY_THREADS), run.stats(2), ARM),
)

OTHER_WORKLOADS = (
    Comparison(STATS, run.LIBIPT, UNUSUAL, floor=7),
    Comparison(run.stats_judged_by_perf(1), run.PERF, ("threads",)),
    Comparison(run.PACKETS, run.LIBIPT_PACKETS, ("kvm-host-guest",)),
    Comparison(run.stats(2), STATS, (*UNUSUAL, "ric-fib")),
    Comparison(run.stats_judged_by_perf(2), run.stats_judged_by_perf(1), ("threads",)),
    # Listings come nearest to the limit of memory with a few threads.
    Comparison(run.branches(4), run.branches(2), ("cc1",)),
    Comparison(run.call_trace(5), run.call_trace(2), ("cc1",)),
)

ANALYSES = tuple(
    Comparison(tool, STATS, workloads, target)
    for tool, workloads, target in [
        (run.report(1), PT + ARM, 0.5),
        (run.report(1, "--children "), PT + ARM, None),
        (run.calls(1), PT + ARM, 0.2),
        (run.export("folded", run.has_every_stack), PT + ARM, 0.2),
        (run.EDGES, PT + ARM, 0.5),
        (run.export("llvm-profgen", run.has_most_branches), PT, 0.5),
        (run.export("autofdo", run.has_most_branches), PT, 0.5),
        (run.export("bolt", run.has_most_branches), PT, 0.5),
        (run.export("autofdo --binary libc.so.6", run.has_most_branches), ARM, 0.5),
    ]
)

TEXT = (
    Comparison(run.branches(1), run.PERF_BRANCHES, PT, target=25),
    Comparison(run.call_trace(1), run.PERF_CALLS, PT, target=20),
)

SECTIONS = (
    Section("Decoders", print_ratios, DECODERS),
    Section("Arm and the demo", print_ratios, ARM_AND_DEMO),
    Section("Two threads", print_ratios, TWO_THREADS),
    Section("Serial share, and more threads than cores", print_crowding, CROWDED),
    Section("Other workloads", print_ratios, OTHER_WORKLOADS),
    Section("Analyses", print_ratios, ANALYSES),
    Section("Text", print_ratios, TEXT),
)
