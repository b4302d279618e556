"""Poison and guard bands for what a called function allocates."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from types import FrameType

import numpy as np

from gpuwatch.dtypes import Array, DType
from gpuwatch.judge.out_of_bounds import wrote
from gpuwatch.judge.poison import ALLOCATED, GUARD_BYTES, Frame, as_bytes
from gpuwatch.model.findings import Finding
from gpuwatch.worker.calls.library import DeviceBytes, Library
from gpuwatch.worker.calls.watch import Watch
from gpuwatch.workloads.buffers import Buffer, Role
from gpuwatch.workloads.errors import SourceLine, is_users

_CHECKED_AT_ONCE = 256
# What the function has freed is kept until its guards are checked, which waits for the device.
_MOST_UNCHECKED_BYTES = 256 << 20
_is_users = cache(is_users)
_Kind = tuple[DType, Role, int]  # With the run, these decide what the guards hold.


@dataclass(slots=True, eq=False)
class Allocation:
    whole: DeviceBytes
    nbytes: int
    kind: _Kind
    place: SourceLine | None
    owner: Callable[[], object] = lambda: True  # Returns None once the function can no longer reach it.
    name: str | None = None  # The buffer that it was returned for.

    @property
    def data(self) -> DeviceBytes:
        return self.whole[GUARD_BYTES : GUARD_BYTES + self.nbytes]

    @property
    def guards(self) -> tuple[DeviceBytes, DeviceBytes]:
        return self.whole[:GUARD_BYTES], self.whole[GUARD_BYTES + self.nbytes :]


class Allocations:
    """One that outlives its call, as a cached workspace does, is checked after each later call too."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._held: list[Allocation] = []
        self._unchecked_bytes = 0
        self._on_device: dict[_Kind, tuple[DeviceBytes, DeviceBytes]] = {}

    def make(self, watch: Watch, nbytes: int, dtype: DType, role: Role, *, poisoned: bool) -> Allocation:
        """`role` is "output" for memory that is mostly written, and "input" for what is mostly read."""
        assert watch.run is not None
        if self._unchecked_bytes > _MOST_UNCHECKED_BYTES:
            self.check(watch, freed_only=True)
        kind = dtype, role, watch.run
        made = Allocation(self._library.empty(nbytes + 2 * GUARD_BYTES), nbytes, kind, users_line())
        self._lay_guards(made)
        if poisoned:
            poison, even = self._patterns(kind)[1], nbytes // dtype.itemsize * dtype.itemsize
            made.data[:even].reshape(-1, dtype.itemsize)[...] = poison
            if even < nbytes:
                made.data[even:] = poison[: nbytes - even]
        self._held.append(made)
        self._unchecked_bytes += nbytes + 2 * GUARD_BYTES
        return made

    def name(self, address: int, name: str) -> bool:
        """Name the allocation that a result lies in, and return whether there is one."""
        for each in reversed(self._held):
            if address in self._library.addresses(each.whole):
                each.name = name
                return True
        return False

    def check(self, watch: Watch, *, freed_only: bool = False) -> None:
        """Log each overrun, and let go of what was freed."""
        freed = {each for each in self._held if each.owner() is None}
        due = [each for each in self._held if each in freed or not freed_only]
        self._held, self._unchecked_bytes = [each for each in self._held if each not in freed], 0
        self._library.synchronize()
        for start in range(0, len(due), _CHECKED_AT_ONCE):
            batch = due[start : start + _CHECKED_AT_ONCE]
            found = self._library.download([guard for each in batch for guard in each.guards])
            for each, guards in zip(batch, found.reshape(len(batch), 2, GUARD_BYTES), strict=True):
                if (changed := guards != _on_host(each.kind)[0]).any():
                    watch.log.findings += _overruns(each, changed)
                    self._lay_guards(each)
                    self._library.synchronize()

    def _lay_guards(self, allocation: Allocation) -> None:
        for guard, values in zip(allocation.guards, self._patterns(allocation.kind)[0], strict=True):
            guard[...] = values

    def _patterns(self, kind: _Kind) -> tuple[DeviceBytes, DeviceBytes]:
        if kind not in self._on_device:
            guards, poison = map(self._library.upload, _on_host(kind))
            self._on_device[kind] = guards, poison
        return self._on_device[kind]


@cache
def allocations_of(library: Library) -> Allocations:
    return Allocations(library)


@cache
def _on_host(kind: _Kind) -> tuple[Array, Array]:
    """Return both guards, and one element of poison."""
    dtype, role, run = kind
    frame = Frame(Buffer("", (1,), dtype, role, SourceLine("", None)), ALLOCATED)
    return np.stack([frame.front(run), frame.rear(run)[:GUARD_BYTES]]), as_bytes(frame.poison(run)).copy()


def users_line() -> SourceLine | None:
    frame: FrameType | None = sys._getframe()
    while frame and not _is_users(frame.f_code.co_filename):
        if frame.f_globals.get("__name__") == f"{__package__}.caller":
            return None
        frame = frame.f_back
    return frame and SourceLine(frame.f_code.co_filename, frame.f_lineno)


def _overruns(allocation: Allocation, changed: Array) -> Iterator[Finding]:
    dtype, place, name = allocation.kind[0], allocation.place, allocation.name
    what = f"'{name}'" if name else f"a temporary array of {dtype}"
    what += " (allocated on this line)" if place else ""
    length = allocation.nbytes // dtype.itemsize
    sides = (
        (-GUARD_BYTES, f"before the start of {what}"),
        (allocation.nbytes, f"past the end of {what}, which has {length:,}"),
    )
    for mask, (start, where) in zip(changed, sides, strict=True):
        if mask.any():
            indices = np.unique((np.flatnonzero(mask) + start) // dtype.itemsize)
            yield Finding("overrun", wrote(indices, where), name, place.locate() if place else None)
