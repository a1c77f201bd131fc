"""The commands that are measured, and how each is checked."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from model import Job, Tool, Truth
from workloads import SAMPLE_PERIOD, SAMPLES

BRANCHES = "--itrace=b --ns -F time,ip,sym,addr,flags"

Judge = Callable[[str, Truth], bool]


def ours(command: str, threads: int, is_right: Judge, proof: Job | None = None) -> Tool:
    name = f"{command.replace(' --json', '')} -j {threads}"
    timed = Job(f"{{auxtrace}} {command} -j {threads} {{input}}", is_right)
    return Tool(name, timed, proof, threads)


def unread(command: str) -> Job:
    """Only the status is checked, so the tool needs a proof."""
    return Job(command, lambda _output, _truth: True, keeps="nothing")


def prints(key: str) -> Judge:
    return lambda output, truth: int(output) == truth[key]


def has_true_counts(output: str, truth: Truth) -> bool:
    """Without mktrace's truth, a capture has only its instructions, and perf gives only samples."""
    found = json.loads(output)
    if "samples" in truth:
        agrees = found["instructions"] // SAMPLE_PERIOD == len(truth["samples"])
    else:
        others = [key for key in ("taken_branches", "digest") if key in truth and key in found]
        agrees = all(found[key] == truth[key] for key in ("instructions", *others))
    return bool(agrees and found["errors"] == 0)


def has_true_samples(output: str, truth: Truth) -> bool:
    if "samples" in truth:
        return bool(output.split() == truth["samples"])
    return bool(len(output.split()) == truth["instructions"] // SAMPLE_PERIOD)


def has_true_packets(output: str, truth: Truth) -> bool:
    found = json.loads(output)
    return bool(sum(found["packets"].values()) == truth["packets"] and not found["bad_packets"])


def has_every_instruction(output: str, truth: Truth) -> bool:
    own = sum(row["instructions"] for row in json.loads(output)["functions"])
    return bool(own == truth["instructions"])


def has_every_edge(output: str, truth: Truth) -> bool:
    return bool(sum(map(int, output.split()[2::3])) == truth["taken_branches"])


def has_every_line(count: str, truth: Truth) -> bool:
    """Tracing also ends and begins once for each system call and interrupt."""
    pauses = truth["syscalls"] + truth["interrupts"]
    return bool(int(count) == truth["taken_branches"] + 2 * pauses)


def has_most_branches(output: str, truth: Truth) -> bool:
    """Other files take the rest, and the truth does not tell them apart."""
    records = re.findall(r"^(?:B \w+ \w+ |\w+->\w+:)(\d+)", output, re.MULTILINE)
    return bool(truth["taken_branches"] / 2 < sum(map(int, records)) <= truth["taken_branches"])


def has_every_stack(output: str, truth: Truth) -> bool:
    weight = sum(int(line.rpartition(" ")[2]) for line in output.splitlines())
    return bool(weight == truth["instructions"])


def has_sound_calls(output: str, truth: Truth) -> bool:
    """The truth has no calls, but each is a taken branch, and the longest spans most of the run."""
    functions = json.loads(output)["functions"]
    calls = sum(row["calls"] for row in functions)
    longest = max(row["max_instructions"] or 0 for row in functions)
    whole = truth["instructions"]
    return bool(0 < calls <= truth["taken_branches"] and whole / 2 < longest <= whole)


def has_nearly_every_branch(output: str, truth: Truth) -> bool:
    """iptr skips from each PSB to the next TIP, which is 6% of gzip's branches."""
    return bool(0.9 <= int(output) / truth["traced_branches"] <= 1)


def names_the_demos_hottest(output: str, _truth: Truth) -> bool:
    return "is_prime" in output


def stats(threads: int) -> Tool:
    proof = Job(f"{{auxtrace}} stats --json --digest -j {threads} {{input}}", has_true_counts)
    return ours("stats --json", threads, has_true_counts, proof)


def stats_judged_by_perf(threads: int) -> Tool:
    proof = Job(f"{{auxtrace}} script {SAMPLES} -j {threads} {{input}}", has_true_samples)
    return replace(stats(threads), proof=proof)


def report(threads: int, options: str = "") -> Tool:
    return ours(f"report {options}--json", threads, has_every_instruction)


def calls(threads: int) -> Tool:
    return ours("calls --json", threads, has_sound_calls)


def export(options: str, is_right: Judge) -> Tool:
    return ours(f"export --format {options}", 1, is_right)


def edges(threads: int) -> Tool:
    return ours("export --format edges", threads, has_every_edge)


def branches(threads: int) -> Tool:
    command = f"{{auxtrace}} script --strict {BRANCHES} -j {threads} {{input}}"
    proof = Job(command, has_every_line, keeps="line count")
    return Tool(f"script --itrace=b -j {threads}", unread(command), proof, threads)


def call_trace(threads: int) -> Tool:
    command = f"{{auxtrace}} script --strict --call-trace -j {threads} {{input}}"
    proof = Job(command, prints("call_lines"), keeps="line count")
    return Tool(f"script --call-trace -j {threads}", unread(command), proof, threads)


EDGES = edges(1)
PACKETS = Tool(
    "stats --packets -j 1",
    Job("{auxtrace} stats --packets --json -j 1 {workload}.pt", has_true_packets),
    threads=1,
)
DEMO_REPORT = Tool(
    "report -j 1",
    Job("{auxtrace} report -j 1 {input}", names_the_demos_hottest),
    Job("{auxtrace} report --json {input}", has_every_instruction),
    threads=1,
    limit_seconds=0.020,
)

BARE = "{workload}.pt {workload}.pt.maps"
LIBIPT = Tool("libipt", Job(f"{{peers}}/libipt_count {BARE}", prints("instructions")))
LIBIPT_TIMED = Tool(
    "libipt with timing", Job(f"{{peers}}/libipt_count {BARE} --time", prints("instructions"))
)
# The truth of packets is libipt's own count. What checks it is that ours must agree.
LIBIPT_PACKETS = Tool(
    "libipt's packets",
    Job(
        "{peers}/libipt_packets {workload}.pt",
        lambda output, truth: json.loads(output)["packets"] == truth["packets"],
    ),
)
PTCOV = Tool("ptcov", Job(f"{{peers}}/ptcov_edges {BARE}", prints("traced_branches")))
IPTR = Tool(
    "iptr",
    Job(f"{{peers}}/iptr_edges {BARE}", lambda output, _: int(output) > 0),
    Job(f"{{peers}}/iptr_edges {BARE} --count", has_nearly_every_branch),
    may_fail=True,
)

# perf's cheapest full decode prints only errors. Samples show that it goes the whole way.
PERF_SCRIPT = "perf script -i {workload}.data"
PERF_SAMPLES = Job(f"{PERF_SCRIPT} {SAMPLES}", has_true_samples)
PERF = Tool(
    "perf script --itrace=e",
    Job(f"{PERF_SCRIPT} --itrace=e", lambda output, _: not output),
    PERF_SAMPLES,
)
PERF_BRANCHES = Tool(
    "perf script --itrace=b",
    unread(f"{PERF_SCRIPT} {BRANCHES}"),
    Job(f"{PERF_SCRIPT} {BRANCHES}", has_every_line, keeps="line count"),
)
# The truth of call traces is perf's own count of lines, with which ours must agree.
PERF_CALLS = Tool("perf script --call-trace", unread(f"{PERF_SCRIPT} --call-trace"), PERF_SAMPLES)
PERF_REPORT = Tool(
    "perf report",
    Job("perf report --stdio --symfs demo-symfs -i {workload}.data", names_the_demos_hottest),
)
