"""Finding a missing barrier between atomics on shared memory, as around the additions of a histogram.

Atomics never race in the language's sense, and threads may order them by what they return. So only those are
judged whose thread has learnt nothing from an atomic since its last barrier.
"""

from collections.abc import Iterator

import numpy as np

from gpuwatch.sanitize.trace.accesses import Accesses
from gpuwatch.sanitize.trace.format import Operation, Site
from gpuwatch.sanitize.trace.races import Cause, Pairs, Races, cause_in_group
from gpuwatch.sanitize.trace.records import Ints, Mask, Timeline, Trace, numbered

_SUMS: tuple[Operation, ...] = ("add", "sub", "xor")
_BOUNDS = (0, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)  # What a minimum, a maximum or a mask starts from.


def atomic_races(trace: Trace, accesses: Accesses) -> Iterator[Races]:
    if accesses.space != "shared" or not trace.by_site(_updates).any():
        return
    accesses = accesses.only(trace.has(accesses.record, lambda site: bool(site.operation) or site.collects))
    listening = Timeline(trace, trace.where(_listens))
    heard = listening.before(accesses.record)
    accesses = accesses.only((heard < 0) | (trace.epoch(np.maximum(heard, 0)) < trace.epoch(accesses.record)))
    record = accesses.record
    updates = trace.has(record, _updates)
    for a, b in _pairs(trace, accesses, updates):
        other, update = record[a], record[b]
        loads = trace.has(other, lambda site: site.collects)
        sums = trace.has(update, lambda site: site.operation in _SUMS)
        stored = trace.value[other]
        # A thread that loads a maximum or a mask may know it already, from its own update.
        matters = np.where(loads, ~sums | (trace.value[update] != 0), _changes(trace, update, other))
        certain = np.where(loads, sums, np.where(sums, stored == 0, np.isin(stored, _BOUNDS)))
        # What one thread hears can reach others through its subgroup.
        certain &= ~np.isin(_phase(trace, other), _phase(trace, listening.records))
        cause = np.where(certain, np.where(loads, Cause.UNFINISHED, Cause.ERASED), Cause.UNCLEAR)
        early, late = np.minimum(other, update), np.maximum(other, update)
        kept = matters & (cause_in_group(trace, early, late, "shared") == Cause.UNORDERED)
        first, second = np.where(loads, update, other), np.where(loads, other, update)
        yield Races(first[kept], second[kept], accesses.offset[a][kept], cause[kept])


def _updates(site: Site) -> bool:
    return site.operation not in ("", "store")


def _listens(site: Site) -> bool:
    return site.kind in ("atomic_read", "atomic_update") and site.observed and not site.collects


def _phase(trace: Trace, records: Ints) -> Ints:
    return trace.group(records) << 32 | trace.epoch(records)


def _pairs(trace: Trace, accesses: Accesses, updates: Mask) -> Iterator[Pairs]:
    """Pair each update with the other accesses of the lowest and the highest thread between two barriers."""
    if updates.all() or not updates.any():
        return
    number, size = numbered(accesses.cell, trace.epoch(accesses.record))
    thread = trace.invocation[accesses.record]
    rows = np.flatnonzero(~updates)
    highest, lowest = np.full(size, -1), np.full(size, np.iinfo(np.int64).max)
    np.maximum.at(highest, number[rows], thread[rows] << 32 | rows)
    np.minimum.at(lowest, number[rows], thread[rows] << 32 | rows)
    second = np.flatnonzero(updates & (highest >= 0)[number])
    keys, second = np.concatenate([lowest[number[second]], highest[number[second]]]), np.tile(second, 2)
    if (differs := keys >> 32 != thread[second]).any():
        yield keys[differs] & 0xFFFFFFFF, second[differs]


def _changes(trace: Trace, update: Ints, store: Ints) -> Mask:
    """Find the updates that would change the stored value. Of the rest, the order leaves no mark."""
    sign = trace.has(update, lambda site: site.signed).astype(np.uint32) << 31
    operand, stored = trace.value[update], trace.value[store]
    operation = trace.by_site(lambda site: site.operation, str)[trace.site[update]]
    by_operation = {
        "and": stored & operand != stored,
        "or": stored | operand != stored,
        "min": operand ^ sign < stored ^ sign,
        "max": operand ^ sign > stored ^ sign,
    }
    chosen = [operation == name for name in by_operation]
    return np.asarray(np.select(chosen, list(by_operation.values()), operand != 0), bool)
