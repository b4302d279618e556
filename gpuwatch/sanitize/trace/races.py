"""Finding accesses to one cell that nothing orders.

Barriers sort the accesses into sets that may run at once, and the sets do not depend on how the device
scheduled them. Within a set, each access is paired with the writes of the lowest and the highest thread: if
it conflicts with any other thread's, it conflicts with one of those. Fences are then given their say.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from gpuwatch.sanitize.trace.accesses import Accesses
from gpuwatch.sanitize.trace.format import WRITES, Site, Space
from gpuwatch.sanitize.trace.handoffs import TooManyError, handed_off
from gpuwatch.sanitize.trace.records import Ints, Mask, Timeline, Trace, numbered

_NONE = np.empty(0, np.int64)
Pairs = tuple[Ints, Ints]  # Of rows of `Accesses`.


class Cause(IntEnum):
    ORDERED = 0
    UNORDERED = 1
    UNFENCED = 2  # A barrier lies between, but does not order this memory.
    INCOHERENT = 3  # A fence and an atomic lie between, but the memory is not coherent.
    ERASED = 4  # An atomic store clears a word that others update.
    UNFINISHED = 5  # An atomic load takes a result that others still add to.
    SAME_VALUE = 6  # This and the rest are notes.
    SEED = 7  # A read whose value an atomic then checks.
    UNCLEAR = 8  # Like ERASED or UNFINISHED, but it may be meant.


@dataclass(frozen=True, slots=True)
class Races:
    """Pairs of records, of which the first writes."""

    first: Ints
    second: Ints
    offset: Ints
    cause: Ints
    undecided: bool = False  # There were too many fences to follow, so pairs have been left out.


def races_in(trace: Trace, accesses: Accesses) -> Races:
    written = np.zeros(accesses.cells, bool)
    written[accesses.cell[trace.has(accesses.record, _writes)]] = True
    accesses = accesses.only(written[accesses.cell])
    pairs = list(_concurrent(trace, accesses))
    space = accesses.space
    if len(trace.where(lambda site: site.kind == "barrier" and space not in site.orders)):
        pairs += _consecutive(trace, accesses)
        return _judged(trace, accesses, pairs)[0]
    races, excused = _judged(trace, accesses, pairs)
    # Where fences order some pairs of a set, those that were tried no longer stand for the rest.
    return _judged(trace, accesses, [*pairs, *_consecutive(trace, accesses)])[0] if excused else races


def _writes(site: Site) -> bool:
    return site.kind in WRITES


def _is_atomic(site: Site, across_groups: bool = False) -> bool:
    return site.kind.startswith("atomic") and (site.scope == "device" or not across_groups)


def _concurrent(trace: Trace, accesses: Accesses) -> Iterator[Pairs]:
    record, cell = accesses.record, accesses.cell
    if not len(record):
        return
    columns = [cell]
    if accesses.space == "global":
        group = trace.group(record)
        yield from _extremes(trace, record, (cell, accesses.cells), group, across_groups=True)
        columns.append(group)
    if len(trace.barriers):
        columns.append(trace.epoch(record))
    if len(trace.subgroup_barriers):
        subgroup = trace.subgroup(record)
        yield from _extremes(trace, record, numbered(*columns), subgroup)
        columns += [subgroup, trace.clock(record)]
    yield from _extremes(trace, record, numbered(*columns), trace.invocation[record])


def _extremes(
    trace: Trace, record: Ints, sets: tuple[Ints, int], owner: Ints, across_groups: bool = False
) -> Iterator[Pairs]:
    number, size = sets
    writes = trace.has(record, _writes)
    atomic = trace.has(record, lambda site: _is_atomic(site, across_groups))
    for writers, others in ((writes & ~atomic, None), (writes & atomic, ~atomic)):
        if not len(rows := np.flatnonzero(writers)):
            continue
        keys = owner[rows] << 32 | rows
        highest, lowest = np.full(size, -1), np.full(size, np.iinfo(np.int64).max)
        np.maximum.at(highest, number[rows], keys)
        np.minimum.at(lowest, number[rows], keys)
        exposed = (highest >= 0)[number]
        second = np.flatnonzero(exposed if others is None else exposed & others)
        for table in (lowest, highest):
            key = table[number[second]]
            differs = key >> 32 != owner[second]
            yield key[differs] & 0xFFFFFFFF, second[differs]


def _consecutive(trace: Trace, accesses: Accesses) -> Iterator[Pairs]:
    """Pair each access with the writes to its cell that the device made just before and after it."""
    rows = np.sort(accesses.cell << 32 | np.arange(len(accesses.cell))) & 0xFFFFFFFF
    record = accesses.record[rows]
    writes, atomic = trace.has(record, _writes), trace.has(record, _is_atomic)
    for writers, others in ((writes & ~atomic, np.ones_like(atomic)), (writes & atomic, ~atomic)):
        at, second = np.flatnonzero(writers), np.flatnonzero(others)
        for position in (np.searchsorted(at, second) - 1, np.searchsorted(at, second, "right")):
            exists = (position >= 0) & (position < len(at))
            a, b = rows[at[position[exists]]], rows[second[exists]]
            same = accesses.cell[a] == accesses.cell[b]
            same &= trace.invocation[accesses.record[a]] != trace.invocation[accesses.record[b]]
            yield a[same], b[same]


def _judged(trace: Trace, accesses: Accesses, pairs: list[Pairs]) -> tuple[Races, bool]:
    """Return the pairs that are races, and whether any was excused by what an atomic told."""
    a, b = (np.concatenate([_NONE, *(pair[side] for pair in pairs)]) for side in (0, 1))
    first, second = accesses.record[a], accesses.record[b]
    if not len(a):
        return Races(_NONE, _NONE, _NONE, _NONE), False
    # Whatever orders two accesses orders their records too.
    early, late = np.minimum(first, second), np.maximum(first, second)
    apart = trace.group(early) != trace.group(late)
    cause = np.where(apart, Cause.UNORDERED, cause_in_group(trace, early, late, accesses.space))
    before = np.count_nonzero(cause)
    cause[_resets(trace, accesses, np.minimum(a, b), np.maximum(a, b))] = Cause.ORDERED
    undecided = False
    for across_groups in (False, True):
        at = np.flatnonzero((cause != Cause.ORDERED) & (apart == across_groups))
        try:
            at = at[handed_off(trace, early[at], late[at], accesses.space, across_groups)]
        except TooManyError:
            cause[at], undecided = Cause.ORDERED, True
            continue
        coherent = trace.has(early[at], lambda site: site.coherent)
        coherent &= trace.has(late[at], lambda site: site.coherent)
        stale = across_groups & ~coherent & trace.has(early[at], _writes)
        cause[at] = np.where(stale, Cause.INCOHERENT, Cause.ORDERED)
    same = _same_value(trace, accesses, a, b, cause != Cause.ORDERED)
    cause[same & (cause == Cause.UNORDERED)] = Cause.SAME_VALUE
    excused = bool(np.count_nonzero(cause) < before)
    cause[same & (cause != Cause.SAME_VALUE)] = Cause.ORDERED
    compared = (cause != Cause.ORDERED) & trace.has(first, lambda site: site.compares)
    if compared.any():
        cause[compared & np.isin(trace.site[second], _seeding_sites(trace, accesses))] = Cause.SEED
    kept = cause != Cause.ORDERED
    return Races(first[kept], second[kept], accesses.offset[a][kept], cause[kept], undecided), excused


def _same_value(trace: Trace, accesses: Accesses, a: Ints, b: Ints, wanted: Mask) -> Mask:
    """Find where a write meets another of the same value, or the read of a thread that has just made one."""
    record = accesses.record
    plain = trace.has(record, lambda site: site.kind == "write")
    reads = np.flatnonzero(wanted & plain[a] & trace.has(record[b], lambda site: site.kind == "read"))
    if len(reads):
        number, size = numbered(accesses.cell, trace.invocation[record], trace.epoch(record))
        own = np.full(size, len(record))
        np.minimum.at(own, number[plain], np.flatnonzero(plain))
        b = b.copy()
        b[reads] = np.minimum(b[reads], own[number[b[reads]]])
    return np.asarray(plain[a] & plain[b] & (trace.value[record[a]] == trace.value[record[b]]))


def _seeding_sites(trace: Trace, accesses: Accesses) -> Ints:
    """Find the reads that lead straight to an atomic which compares, further on in the code."""
    records = np.unique(accesses.record)
    atomic = records[trace.has(records, lambda site: site.compares)]
    read = Timeline(trace, records).before(atomic)
    atomic, read = atomic[read >= 0], read[read >= 0]
    seeds = trace.has(read, lambda site: site.kind == "read") & (trace.site[read] < trace.site[atomic])
    seeds &= (trace.address[read] == trace.address[atomic]) & (trace.epoch(read) == trace.epoch(atomic))
    return np.unique(trace.site[read[seeds]])


def cause_in_group(trace: Trace, early: Ints, late: Ints, space: Space) -> Ints:
    began, ended = trace.epoch(early), trace.epoch(late)
    cause = np.where(began == ended, Cause.UNORDERED, Cause.ORDERED)
    # A barrier makes a write visible if it orders this memory, or a fence on either side of it does.
    at = np.flatnonzero((began < ended) & trace.has(early, _writes))
    if len(at):
        fences = Timeline(trace, trace.where(lambda site: space in site.orders and site.scope != "subgroup"))
        release, acquire = fences.after(early[at]), fences.before(late[at])
        fenced = (release >= 0) & (trace.epoch(np.maximum(release, 0)) < ended[at])
        fenced |= (acquire >= 0) & (trace.epoch(np.maximum(acquire, 0)) > began[at])
        cause[at[~fenced]] = Cause.UNFENCED
    if len(trace.subgroup_barriers):
        together = trace.subgroup(early) == trace.subgroup(late)
        cause[together & (trace.clock(early) != trace.clock(late))] = Cause.ORDERED
    return cause


def _resets(trace: Trace, accesses: Accesses, early: Ints, late: Ints) -> Mask:
    """Find where a thread overwrites a counter after its own atomic told it that the others were done."""
    record = accesses.record
    resets = trace.has(record[early], _is_atomic) & trace.has(record[late], lambda site: site.kind == "write")
    if resets.any():
        number, size = numbered(accesses.cell, trace.invocation[record])
        told = np.flatnonzero(trace.has(record, lambda site: site.kind == "atomic_update" and site.observed))
        first_told = np.full(size, len(record))
        np.minimum.at(first_told, number[told], told)
        resets &= first_told[number[late]] < late
    return resets
