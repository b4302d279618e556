"""From one launch's trace to its defects."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gpuwatch.model.findings import Location
from gpuwatch.sanitize.defects import Access, Defect
from gpuwatch.sanitize.trace.accesses import Accesses, accesses_to
from gpuwatch.sanitize.trace.atomics import atomic_races
from gpuwatch.sanitize.trace.barriers import divergent_barriers
from gpuwatch.sanitize.trace.format import ADDRESS, HITS, INVOCATION, VALUE, Site
from gpuwatch.sanitize.trace.naming import part_at
from gpuwatch.sanitize.trace.races import Cause, Races, races_in
from gpuwatch.sanitize.trace.records import Ints, Mask, Trace, Words
from gpuwatch.workloads.buffers import Buffer

_DETAILS = {
    Cause.INCOHERENT: "A fence and an atomic would, if the buffer were declared `coherent`.",
    Cause.SEED: "The read only seeds an atomic that compares, so a stale value does no harm.",
    Cause.ERASED: "The first is a store, which erases the update if it comes later.",
    Cause.UNFINISHED: "Both are atomic, but the load misses the update if it comes first.",
    Cause.UNCLEAR: "Both are atomic, but their order decides the value. If that is not meant, add a barrier.",
}
_FENCES = {
    "shared": "That takes barrier() in GLSL, or workgroupBarrier() in WGSL.",
    "global": "That takes memoryBarrierBuffer() before it in GLSL, or storageBarrier() in WGSL.",
}


@dataclass(frozen=True, slots=True)
class Suspect:
    """A read of memory that nothing wrote. It is a defect if the value changes a result."""

    memory: Buffer | int  # Or a variable of the shader.
    defect: Defect


@dataclass(slots=True)
class Judgement:
    defects: list[Defect] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    partial: bool = False  # Some of the trace was too much to judge.


def judge(
    trace: Trace, faults: Words, buffers: Mapping[int, Buffer], unwritten: dict[Buffer, Mask]
) -> Judgement:
    """`buffers` are by variable. `unwritten` marks the bytes that nothing has written, and is kept up."""
    return _Judge(trace, buffers, unwritten).judge(faults)


class _Judge:
    def __init__(self, trace: Trace, buffers: Mapping[int, Buffer], unwritten: dict[Buffer, Mask]) -> None:
        self._trace = trace
        self._buffers = buffers
        self._unwritten = unwritten
        self._result = Judgement()

    def judge(self, faults: Words) -> Judgement:
        trace, result = self._trace, self._result
        self._faults(faults)
        defects, diverged = divergent_barriers(trace)
        result.defects += defects
        memories: defaultdict[object, list[int]] = defaultdict(list)
        for number, variable in enumerate(trace.shader.variables):
            if variable.space != "private":
                memories[self._buffers.get(number) or variable.binding or number].append(number)
        for numbers in memories.values():
            accesses = accesses_to(trace, numbers, trace.shader.variables[numbers[0]].space)
            # Once a group's threads have parted at a barrier, the order of what they do means nothing.
            judged = (
                accesses.only(~np.isin(trace.group(accesses.record), diverged)) if len(diverged) else accesses
            )
            races = races_in(trace, judged)
            result.partial |= accesses.cut or races.undecided
            result.defects += self._races(races)
            for among_atomics in atomic_races(trace, judged):
                result.defects += self._races(among_atomics)
            if not (len(diverged) or (races.cause < Cause.SAME_VALUE).any()):
                self._unwritten_reads(accesses, numbers[0])
            self._mark_written(accesses, numbers[0])
        return result

    def _faults(self, faults: Words) -> None:
        for number in np.flatnonzero(faults[:, HITS]):
            site, fault = self._trace.shader.sites[number], faults[number]
            access = Access(site.action, site.location, self._trace.thread(fault[INVOCATION]))
            if site.kind == "unwritten":
                defect = self._about(Defect("uninitialized", (access,)), site, int(fault[ADDRESS]))
                self._result.suspects.append(Suspect(site.variable, defect))
                continue
            defect = self._about(Defect("out_of_bounds", (access,), count=int(fault[HITS])), site, 0)
            index = int(fault.view(np.int32)[ADDRESS] if site.signed else fault[ADDRESS])
            name = site.array or defect.variable
            self._result.defects.append(
                replace(defect, variable=name, element=index, length=int(fault[VALUE]))
            )

    def _about(self, defect: Defect, site: Site, offset: int) -> Defect:
        variable, buffer = self._trace.shader.variables[site.variable], self._buffers.get(site.variable)
        # Of private memory, the shader says only which value held something unwritten.
        name, index = part_at(variable, offset, max(map(sum, site.pieces)) if site.kind == "unwritten" else 0)
        known_as = buffer.name if buffer else None
        return replace(
            defect, variable=name or known_as or "", element=index, space=variable.space, buffer=known_as
        )

    def _races(self, races: Races) -> Iterator[Defect]:
        """One missing barrier makes many pairs of lines race. Those that share a line are one defect."""
        trace, sites = self._trace, self._trace.shader.sites
        kinds = (trace.site[races.first] * len(sites) + trace.site[races.second]) * len(Cause) + races.cause

        def rank(kind: int) -> tuple[object, ...]:
            a, b = divmod(kind // len(Cause), len(sites))
            return kind % len(Cause), sites[a].location == sites[b].location, a, b

        clusters: list[tuple[set[Location], int]] = []
        for kind in sorted(np.unique(kinds).tolist(), key=rank):
            lines = {sites[number].location for number in divmod(kind // len(Cause), len(sites))}
            joined = [cluster for cluster in clusters if cluster[0] & lines]
            if not joined:
                clusters.append((lines, kind))
                continue
            for cluster in joined[1:]:
                clusters.remove(cluster)
            joined[0][0].update(lines, *(cluster[0] for cluster in joined))
        for _, kind in clusters:
            pairs = np.flatnonzero(kinds == kind)
            threads = trace.invocation[races.first[pairs]] << 32 | trace.invocation[races.second[pairs]]
            pair = pairs[np.argmin(threads)]
            records = np.array([races.first[pair], races.second[pair]])
            yield self._race(records, int(races.offset[pair]), Cause(races.cause[pair]))

    def _race(self, records: Ints, offset: int, cause: Cause) -> Defect:
        trace = self._trace
        first, second = map(trace.access, records)
        defect = Defect(
            "race", (first, second), note=cause >= Cause.SAME_VALUE, detail=_DETAILS.get(cause, "")
        )
        defect = self._about(defect, trace.site_of(records[0]), offset)
        if cause == Cause.UNFENCED:
            return replace(defect, unfenced=True, detail=_FENCES[defect.space])
        if first.thread.group == second.thread.group:
            after, before = (
                trace.site_of(barrier[0]).location if barrier[0] >= 0 else None
                for barrier in (trace.barriers.before(records), trace.barriers.after(records))
            )
            defect = replace(defect, after=after, before=before)
        return defect

    def _unwritten_reads(self, accesses: Accesses, variable: int) -> None:
        """With no race on a cell, the order of its records is the order of the accesses."""
        trace, buffer = self._trace, self._buffers.get(variable)
        if buffer not in self._unwritten and (buffer or trace.shader.variables[variable].initialized):
            return
        stores = trace.has(accesses.record, _stores)
        first_store = np.full(accesses.cells, len(trace.site))
        np.minimum.at(first_store, accesses.cell[stores], accesses.record[stores])
        rows = np.flatnonzero(accesses.record < first_store[accesses.cell])
        if buffer:
            bytes_ = accesses.offset[rows, None] + np.arange(accesses.width if len(rows) else 0)
            rows = rows[self._unwritten[buffer].take(bytes_, mode="clip").any(axis=1)]
        sites = trace.site[accesses.record[rows]]
        for site in np.unique(sites):
            at = rows[sites == site]
            row = at[np.argmin(trace.invocation[accesses.record[at]])]
            defect = Defect("uninitialized", (trace.access(accesses.record[row]),))
            defect = self._about(defect, trace.shader.sites[site], int(accesses.offset[row]))
            self._result.suspects.append(Suspect(buffer or variable, defect))

    def _mark_written(self, accesses: Accesses, variable: int) -> None:
        if (buffer := self._buffers.get(variable)) is None or buffer not in self._unwritten:
            return
        offsets = accesses.offset[self._trace.has(accesses.record, _stores)]
        if len(offsets):
            self._unwritten[buffer].put(offsets[:, None] + np.arange(accesses.width), False, mode="clip")


def _stores(site: Site) -> bool:
    """An update of an unwritten value leaves one."""
    return site.kind in ("write", "atomic_write")
