"""What a card's sensors say of it. A sensor that is absent is not checked, and is never healthy."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from gpuwatch.cards.card import Card, CardFinding, Problem
from gpuwatch.model.devices import Reading
from gpuwatch.text import count_of

# NVML's and Intel's names. A power cap is how a loaded card ordinarily runs, and clock settings are chosen.
_HARMFUL_THROTTLE = re.compile("thermal|slowdown|brake|prochot|ratl", re.IGNORECASE)
# Those that a kernel causes when it goes astray or is killed. NVIDIA's device plugin passes over the same.
_KERNEL_XIDS = frozenset((13, 31, 43, 45, 68, 109))
_XID_MEANINGS = {
    48: "double-bit ECC error",
    63: "memory row remapping",
    64: "failed memory row remapping",
    74: "NVLink error",
    79: "fallen off the bus",
    94: "contained memory error",
    95: "uncontained memory error",
}
_BUSY = 30  # Per cent. An idle card slows and narrows its link to save power.


def check_health(card: Card, readings: Sequence[Reading], kernel_failed: bool) -> None:
    """`kernel_failed` says that a case failed, crashed or hung on it."""
    card.findings += [
        *_ecc(readings),
        *_xids(readings, kernel_failed),
        *_throttling(readings),
        *_link(readings),
    ]
    # A sensor that fell silent has missed the end of the run.
    last = readings[-1] if readings else Reading(0)
    counted = sum(reading.ecc_uncorrected is not None for reading in readings) > 1
    checked = {
        "ECC errors": counted and last.ecc_uncorrected is not None,
        "Xid events": last.xids is not None or (bool(card.devices[0].vendor) and not card.is_nvidia),
        "throttling": last.throttle is not None,
        "PCIe link": any(link_state(reading) == "full" for reading in readings) or any(_link(readings)),
    }
    card.unchecked += (name for name, done in checked.items() if not done)


def without_kernel_xids(readings: Sequence[Reading]) -> list[Reading]:
    """For a card that is known to be shared with kernels that may go astray."""
    return [
        replace(each, xids=()) if each.xids and _KERNEL_XIDS.issuperset(each.xids) else each
        for each in readings
    ]


def harmful_throttling(reading: Reading) -> list[str]:
    return [reason for reason in reading.throttle or () if _HARMFUL_THROTTLE.search(reason)]


def link_state(reading: Reading) -> str:
    """Return `full`, `degraded`, or nothing where the reading cannot tell."""
    link, best = reading.pcie, reading.pcie_max
    if not (link and best):
        return ""
    if link.generation >= best.generation and link.width >= best.width:
        return "full"
    return "degraded" if (reading.utilisation or 0) >= _BUSY else ""


def new_ecc_errors(readings: Sequence[Reading]) -> int:
    """The counter holds older errors too, and starts again when the driver is reloaded."""
    runs: defaultdict[float, list[int]] = defaultdict(list)
    for reading in readings:
        if reading.ecc_uncorrected is not None:
            runs[reading.started].append(reading.ecc_uncorrected)
    return sum(max(0, new - old) for counts in runs.values() for old, new in pairwise(counts))


def _ecc(readings: Sequence[Reading]) -> Iterator[CardFinding]:
    if errors := new_ecc_errors(readings):
        yield CardFinding(Problem.ECC, f"{count_of(errors, 'uncorrected ECC error')} during the run.", errors)


def _xids(readings: Sequence[Reading], kernel_failed: bool) -> Iterator[CardFinding]:
    codes = sorted({code for reading in readings for code in reading.xids or ()})
    named = ", ".join(
        f"{code} ({_XID_MEANINGS[code]})" if code in _XID_MEANINGS else str(code) for code in codes
    )
    if not codes:
        return
    if not _KERNEL_XIDS.issuperset(codes):
        yield CardFinding(Problem.XID, f"Xid {named} during the run.", len(codes))
    elif kernel_failed:
        yield CardFinding(Problem.KERNEL_XID, f"Xid {named}, which a kernel that failed may have caused.")
    else:
        message = f"Xid {named} during the run. Another program's kernel on this card could also cause that."
        yield CardFinding(Problem.XID, message, len(codes))


def _throttling(readings: Sequence[Reading]) -> Iterator[CardFinding]:
    if throttled := [reading for reading in readings if reading.throttle and harmful_throttling(reading)]:
        reasons = ", ".join(sorted({reason for each in throttled for reason in harmful_throttling(each)}))
        heat = max((each.temperature for each in throttled if each.temperature), default=0)
        message = f"Throttled ({reasons}){f', at up to {heat:.0f} °C' if heat else ''}."
        yield CardFinding(Problem.THROTTLED, message, len(throttled) / len(readings))


def _link(readings: Sequence[Reading]) -> Iterator[CardFinding]:
    states = [link_state(reading) for reading in readings]
    # Utilisation is an average over the last moments, so one reading may catch a sound link changing speed.
    if states.count("degraded") > ("full" in states):
        reading = readings[states.index("degraded")]
        yield CardFinding(Problem.LINK, f"PCIe link at {reading.pcie} under load, not {reading.pcie_max}.")
