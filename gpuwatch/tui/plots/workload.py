"""The plots of one workload: by size, or for a soak, over time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuwatch.model.results import NO_DEVICE, CaseResult
from gpuwatch.report import series
from gpuwatch.report.axes import count_label
from gpuwatch.report.measures import times_text
from gpuwatch.report.names import by_card
from gpuwatch.report.series import SENSORS, Curve
from gpuwatch.session.pairing import DeviceKey
from gpuwatch.text import count_of, format_seconds
from gpuwatch.tui.plots.chart import MARKS, Chart
from gpuwatch.tui.state.index import MISSING, Group
from gpuwatch.tui.table.outline import Outline, Rows

_MOST_POINTS = 40  # On a line. Beyond that, neighbouring sizes share one.
_SOAK_SENSORS = ("temperature", "power", "clock")


@dataclass(frozen=True, slots=True)
class Plotted:
    charts: Sequence[Chart] = ()
    remark: str = ""


def share_label(budget: float) -> str:
    if budget > 1:
        return (
            f"{times_text(budget)}×"
            if budget < 1e4
            else f"{budget:.0e}×".replace("e+0", "e").replace("e+", "e")
        )
    return f"{budget * 100:g}%" if budget >= 1e-5 else f"{budget:.0e}".replace("e-0", "e-")


def error_chart(curves: Sequence[Curve]) -> Chart:
    return Chart("Error", curves, share_label, limit=1)


def time_chart(curves: Sequence[Curve]) -> Chart:
    return Chart("Kernel time", curves, format_seconds)


def plots_of(outline: Outline, group: Group, selected: CaseResult | None) -> Plotted:
    """Of the group's workload on each device, as far as the filter admits its cases."""
    board, workload = outline.board, group[0]
    devices = [key for key in board.devices if key in board.cells[workload] and key[1] != NO_DEVICE]
    order = sorted(devices, key=lambda key: (key != group[1], not board.cells[workload][key].failed))
    drawn = [key for key in devices if key in order[: len(MARKS)]]
    # A device keeps its colour from one workload to the next, where there are colours enough.
    palette = (
        [key for key in board.devices if key[1] != NO_DEVICE]
        if len(board.devices) <= len(MARKS)
        else list(drawn)
    )
    drawn.sort(key=lambda key: key == group[1])
    rows = {key: outline.rows_of((workload, key)) for key in drawn}
    blanks = {key: Curve(board.device_label(key), palette.index(key), ()) for key in drawn if len(rows[key])}
    example = board.newest(selected or board.causes[group].example)
    row = board.row_of(example)
    if row is not None and (example.soak or (board.runs[row].soak and board.runs[row].live)):
        plotted = _over_time(outline, row, rows, blanks)
    else:
        plotted = _by_size(outline, rows, blanks, selected)
    more = f"and {count_of(len(devices) - len(drawn), 'more device')}" if len(devices) > len(drawn) else ""
    return replace(plotted, remark=" · ".join(filter(None, [more, plotted.remark])))


def _by_size(
    outline: Outline, rows: dict[DeviceKey, Rows], blanks: dict[DeviceKey, Curve], selected: CaseResult | None
) -> Plotted:
    def cases(measure: str, share: float, by: str) -> dict[DeviceKey, list[CaseResult]]:
        picked = {key: _one_for_each_size(outline, rows[key], measure, share, by) for key in blanks}
        return {key: [outline.board.cases[row] for row in own] for key, own in picked.items()}

    worst, typical = cases("budget", 1.0, "volume"), cases("kernel", 0.5, "volume")
    every = [case for picked in (*worst.values(), *typical.values()) for case in picked]
    product = series.product_name(every)
    if not product and any(case.dims for case in every):  # The few with dimensions stand at their size.
        worst, typical = cases("budget", 1.0, "size"), cases("kernel", 0.5, "size")
    along = product or ("neurons" if every and all("neurons" in case.info for case in every) else "size")
    cursor = (selected.volume if product else selected.size) if selected and selected.volume else None

    def curves(
        picked: dict[DeviceKey, list[CaseResult]], measure: series.Measure, marked: bool
    ) -> list[Curve]:
        points = {key: series.size_points(own, measure, bool(product)) for key, own in picked.items()}
        return [
            replace(blanks[key], points=[(x, y, failed and marked) for x, y, failed in own])
            for key, own in points.items()
            if own
        ]

    charts = [
        replace(
            error_chart(curves(worst, series.budget, True)), note=f"of limit, worst by {along}", cursor=cursor
        ),
        replace(
            time_chart(curves(typical, series.kernel_time, False)), note=f"median by {along}", cursor=cursor
        ),
    ]
    alone = len({case.volume for case in every}) == 1
    return Plotted([chart for chart in charts if chart.curves], "one size only" if alone else "")


def _one_for_each_size(outline: Outline, rows: Rows, measure: str, share: float, by: str) -> list[int]:
    """Return the row at this quantile of the measure, for each size or span of sizes."""
    values, sizes = outline.column(measure)[rows], outline.column(by)[rows]
    keep = (values != MISSING) & (sizes > 0)
    rows, values, sizes = rows[keep], values[keep], np.log(sizes[keep])
    if not len(rows):
        return []
    spans = ((sizes - sizes.min()) * (_MOST_POINTS / max(np.ptp(sizes), 1e-9))).astype(int)
    order = np.argsort(spans * 1000.0 + np.log(np.clip(values, 1e-200, 1e200)))
    counts = np.bincount(spans)
    counts = counts[counts > 0]
    picked: list[int] = rows[order[np.cumsum(counts) - counts + ((counts - 1) * share).astype(int)]].tolist()
    return picked


def _over_time(
    outline: Outline, row: int, rows: dict[DeviceKey, Rows], blanks: dict[DeviceKey, Curve]
) -> Plotted:
    board, run = outline.board, outline.board.runs[row]
    soaks = {
        key: [
            soak
            for each in rows[key].tolist()
            if board.runs[each] is run and (soak := board.cases[each].soak)
        ]
        for key in blanks
    }
    soaks = {key: own for key, own in soaks.items() if own}
    iterations, failed = (
        sum(getattr(soak, name) for own in soaks.values() for soak in own)
        for name in ("iterations", "failed")
    )
    rates = [replace(blanks[key], points=series.iteration_rates(own)) for key, own in soaks.items()]
    faults = [replace(blanks[key], points=series.faults_so_far(own)) for key, own in soaks.items()]
    charts = [
        Chart("Iterations/s", rates, count_label, note=f"{iterations:,} in all"),
        Chart(
            "Faults",
            faults,
            lambda count: count_label(count) if count == int(count) else "",
            note=f"{failed:,} so far" if run.live else f"{failed:,}",
        ),
    ]
    readings = list(run.session.telemetry)
    cards = {
        key: [each for each in readings if each.host == key[0] and key[1] in each.devices] for key in blanks
    }
    missing = []
    for field in _SOAK_SENSORS:
        curves = [
            replace(blanks[key], points=curve.points)
            for key, own in cards.items()
            for curve in series.sensor_curves({"": own}, field)
        ]
        charts += [_sensor_chart(field, curves)] if curves else []
        missing += [] if curves else [field]
    if len(missing) == len(_SOAK_SENSORS):
        hosts = by_card(
            [each for each in readings if not each.devices and each.host in ("", board.cases[row].host)]
        )
        if curves := [replace(curve, name="") for curve in series.sensor_curves(hosts, "utilisation")]:
            charts.append(replace(_sensor_chart("utilisation", curves), title="Host CPU, %"))
    end = max(run.soak or 0, run.elapsed) if run.live else run.elapsed
    return Plotted(
        [replace(chart, along="times", end=end) for chart in charts],
        f"{', '.join(missing)} n/a" if missing else "",
    )


def _sensor_chart(field: str, curves: Sequence[Curve]) -> Chart:
    values = [y for _, y, _ in curves[-1].points if not math.isnan(y)]
    return Chart(
        SENSORS[field][0],
        curves,
        "{:g}".format,
        note=f"{values[-1]:,.0f}, max {max(values):,.0f}" if values else "",
    )
