"""Prints results as Markdown tables."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean, median

from model import Comparison, Cost, Results, Section, Tool

BASE_MB, THREAD_MB = 128, 64
SERIAL_PERCENT = 2


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)


def spread(values: Sequence[float], digits: int) -> str:
    middle = f"{median(values):.{digits}f}"
    if len(values) == 1:
        return middle
    return f"{middle} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else 'MISSED'}"


def column_of(workload: str) -> str:
    """A program's variants share its column, and the row names the variant."""
    return workload.removesuffix("-cyc").removesuffix("-noretcomp")


def row_name(name: str, workload: str) -> str:
    variant = workload.removeprefix(column_of(workload))
    return f"{name}, `-{variant}` traces" if variant else name


def print_grid(corner: str, rows: Mapping[str, Mapping[str, str]], last: Sequence[str]) -> None:
    """The columns are the keys of the rows' cells, with those of `last` at the end."""
    used = dict.fromkeys(key for cells in rows.values() for key, text in cells.items() if text)
    columns = [key for key in used if key not in last] + [key for key in last if key in used]
    body = [[name, *(cells.get(key, "") for key in columns)] for name, cells in rows.items()]
    print_table([[corner, *columns], *body])


def in_rounds(series: Sequence[Sequence[float]]) -> list[list[float]]:
    """Each round's values. A series that its budget cut short starts again."""
    rounds = max(map(len, series))
    return [[values[number % len(values)] for values in series] for number in range(rounds)]


def ratio_cells(comparison: Comparison, results: Results) -> dict[str, str]:
    """Each ratio is taken within one round, so that a slow spell of the machine slows both."""
    cells, ratios, slowest = {}, [], 0.0
    for workload in comparison.workloads:
        ours, peer = results[comparison.ours, workload], results[comparison.peer, workload]
        if isinstance(ours, str) or isinstance(peer, str):
            cells[column_of(workload)] = ours if isinstance(ours, str) else str(peer)
            continue
        seconds = [[cost.seconds for cost in costs] for costs in (ours, peer)]
        ratios.append([theirs / mine for mine, theirs in in_rounds(seconds)])
        slowest = max(slowest, median(seconds[0]))
        cells[column_of(workload)] = spread(ratios[-1], 2)
    if not ratios:
        return cells
    means = [geometric_mean(one_round) for one_round in in_rounds(ratios)]
    verdicts = []
    if target := comparison.target:
        verdicts.append(verdict(f"{target:g}", median(means) >= target))
    if floor := comparison.floor:
        verdicts.append(verdict(f"each {floor:g}", min(map(median, ratios)) >= floor))
    if limit := comparison.ours.limit_seconds:
        verdicts.append(verdict(f"under {limit * 1000:g} ms", slowest < limit))
    if verdicts and len(ratios) < len(comparison.workloads) and not comparison.peer.may_fail:
        verdicts = [f"incomplete, with {len(ratios)} of {len(comparison.workloads)} workloads"]
    mean = spread(means, 2) if len(comparison.workloads) > 1 else ""
    return cells | {"Geometric mean": mean, "Target": "; ".join(verdicts)}


def print_ratios(section: Section, results: Results) -> None:
    rows: dict[str, dict[str, str]] = {}
    for each in section.comparisons:
        peer = f"`{each.peer.name}`" if each.peer.threads else each.peer.name
        name = row_name(f"`{each.ours.name}` against {peer}", each.workloads[0])
        name += f", {each.workloads[0]}" if name in rows else ""
        rows[name] = ratio_cells(each, results)
    print_grid("Times as fast", rows, ["Geometric mean", "Target"])

    rows = {}
    for (tool, workload), costs in results.items():
        cells = rows.setdefault(row_name(f"`{tool.name}`", workload), {})
        cells[column_of(workload)] = (
            costs
            if isinstance(costs, str)
            else f"{median(cost.seconds for cost in costs):.3f} ({len(costs)})"
        )
    print_grid("Seconds (runs)", rows, [])


def crowding_cells(few: Sequence[Cost], many: Sequence[Cost]) -> list[str]:
    # Many workers repeat more work, which must not make the share look smaller.
    work = median(cost.cpu_seconds for cost in few)
    shares = [[100 * cost.main_thread_seconds / work for cost in costs] for costs in (few, many)]
    is_met = median(shares[1]) < SERIAL_PERCENT
    cells = [" / ".join(spread(each, 1) for each in shares)]
    cells.append(verdict(f"under {SERIAL_PERCENT}", is_met))
    for field, digits in [("seconds", 3), ("cpu_seconds", 3), ("voluntary_switches", 0)]:
        medians = (median(getattr(cost, field) for cost in costs) for costs in (few, many))
        cells.append(" / ".join(f"{value:.{digits}f}" for value in medians))
    return cells


def print_crowding(section: Section, results: Results) -> None:
    """Each comparison is of a command on many threads with itself on few."""
    first = section.comparisons[0]
    both = f"-j {first.peer.threads} / {first.ours.threads}"
    rows = [["Command", "Workload", f"Serial share in %, {both}", "Target"]]
    rows[0] += [f"{title}, {both}" for title in ("Seconds", "CPU seconds", "Voluntary switches")]
    for each in section.comparisons:
        for workload in each.workloads:
            few, many = results[each.peer, workload], results[each.ours, workload]
            if isinstance(few, str) or isinstance(many, str):
                cells = [few if isinstance(few, str) else str(many), "", "", "", ""]
            else:
                cells = crowding_cells(few, many)
            rows.append([f"`{each.peer.name.partition(' -j')[0]}`", workload, *cells])
    print_table(rows)


def print_memory(peaks: Mapping[tuple[Tool, str], float]) -> None:
    rows = [["Command", "Peak MB", "On", "Target"]]
    for name, threads in {tool.name: tool.threads or 1 for tool, _ in peaks}.items():
        peak, workload = max((mb, on) for (tool, on), mb in peaks.items() if tool.name == name)
        limit = BASE_MB + THREAD_MB * threads
        rows.append([f"`{name}`", f"{peak:.0f}", workload, verdict(f"under {limit}", peak < limit)])
    print_table(rows)
