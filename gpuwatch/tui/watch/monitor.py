"""Telemetry in words. A reading that is missing is n/a, or in a short line left out, but never 0."""

from collections.abc import Sequence

from textual.content import Content

from gpuwatch.cards.health import harmful_throttling, new_ecc_errors
from gpuwatch.model.devices import Reading
from gpuwatch.report.names import by_card
from gpuwatch.text import format_bytes
from gpuwatch.tui.paint import ACCENT, BAD, MUTED, WARN, Part, bar, joined, line, lines, table

_BLOCKS = "▁▂▃▄▅▆▇█"
_TREND = 16
_MOST_LINES = 5


def _value(value: float | None, unit: str = "") -> Part:
    return ("n/a", MUTED) if value is None else f"{value:,.0f}{unit}"


def _memory(reading: Reading) -> Part:
    if reading.memory_used is None:
        return "n/a", MUTED
    return f"{format_bytes(reading.memory_used)} of {format_bytes(reading.memory_total)}"


def _throttle(reading: Reading) -> Part:
    if reading.throttle is None:
        return "n/a", MUTED
    harmful = harmful_throttling(reading)
    return joined(", ", ((each, WARN if each in harmful else "") for each in reading.throttle or ["none"]))


def _ecc(history: list[Reading]) -> Part:
    reading = history[-1]
    if reading.ecc_corrected is None and reading.ecc_uncorrected is None:
        return "n/a", MUTED
    text = line(_value(reading.ecc_corrected), " corrected, ", _value(reading.ecc_uncorrected), " not")
    return text.stylize(BAD) if new_ecc_errors(history) else text


def _conditions(reading: Reading) -> Content:
    values = (reading.temperature, " °C"), (reading.power, " W"), (reading.clock, " MHz")
    return joined(" ", (_value(value, unit) for value, unit in values if value is not None))


def _alarms(history: list[Reading]) -> list[Part]:
    """By the rules that judge a card: a power cap is no trouble, nor are errors from before."""
    alarms = {
        (" ECC errors", BAD): new_ecc_errors(history),
        (" throttled", WARN): harmful_throttling(history[-1]),
    }
    return [alarm for alarm, holds in alarms.items() if holds]


def _most_urgent(sources: dict[str, list[Reading]]) -> list[tuple[str, list[Reading]]]:
    def urgency(history: list[Reading]) -> tuple[bool, bool, bool]:
        return not new_ecc_errors(history), not harmful_throttling(history[-1]), not history[-1].devices

    first = sorted(sources, key=lambda name: urgency(sources[name]))[:_MOST_LINES]
    return [(name.partition(",")[0], sources[name]) for name in first]


def brief(readings: Sequence[Reading]) -> Content:
    """The newest of each source on one line, cards first."""
    parts = []
    for label, history in _most_urgent(by_card(readings)):
        reading = history[-1]
        load = _value(reading.utilisation, "%")
        if reading.devices and reading == Reading(reading.time, reading.devices, host=reading.host):
            parts.append(line((f"{label} sensors n/a", MUTED)))
        elif reading.devices:
            name = line((label, MUTED), *_alarms(history))
            memory = [] if reading.memory_used is None else [format_bytes(reading.memory_used)]
            parts.append(joined(" ", (name, load, *memory, _conditions(reading))))
        else:
            parts.append(line((f"{label} CPU ", MUTED), load, (" memory ", MUTED), _memory(reading)))
    return joined((" │ ", MUTED), parts)


def _trend(history: list[Reading]) -> Content:
    loads = [reading.utilisation for reading in history[-_TREND:]]
    marks = (
        _BLOCKS[int(load * 7.99 / 100)] if load is not None and 0 <= load <= 100 else " " for load in loads
    )
    return line(("".join(marks), ACCENT))


def compact(readings: Sequence[Reading]) -> Content:
    """A line for the host and one for each of the first cards."""
    rows: list[list[Part]] = []
    sources = by_card(readings)
    for label, history in _most_urgent(sources):
        now = history[-1]
        rest = line(_conditions(now), *_alarms(history)) if now.devices else _memory(now)
        rows.append([(label, MUTED), _value(now.utilisation, "%"), _trend(history[-8:]), rest])
    more = (
        [(f"… and {len(sources) - len(rows):,} more; t shows all", MUTED)] if len(sources) > len(rows) else []
    )
    return lines([table((), rows, left=(0, 2, 3)), *more]) if rows else line(("No readings.", MUTED))


def full(readings: Sequence[Reading]) -> Content:
    """Every reading of the host and of each card."""
    blocks = []
    for name, history in by_card(readings).items():
        now = history[-1]
        rows: list[tuple[str, Part]] = [
            (
                "load" if now.devices else "CPU",
                line(line(_value(now.utilisation, "%")), " ", _trend(history)),
            ),
            ("memory", _memory(now)),
        ]
        if now.memory_used is not None and now.memory_total:
            rows.append(("", bar(now.memory_used / now.memory_total, 21, ACCENT)))
        if now.devices:
            rows += [
                ("temp", _value(now.temperature, " °C")),
                ("power", _value(now.power, " W")),
                ("clocks", line(_value(now.clock, " MHz"), ", memory ", _value(now.memory_clock, " MHz"))),
                ("throttle", _throttle(now)),
                ("ECC", _ecc(history)),
            ]
        blocks.append(lines([(name, "bold"), table((), (((k, MUTED), v) for k, v in rows), left=(0, 1))]))
    if not readings:
        return line(("No readings.", MUTED))
    if not any(reading.devices for reading in readings):
        blocks.append(line(("GPU", "bold"), "\n", ("n/a: no card reports sensors", MUTED)))
    return joined("\n\n", blocks)
