"""The call under way, as the hooks in torch and Triton see it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

from gpuwatch.dtypes import DType
from gpuwatch.judge.evidence import CallLog

_DELAY_CYCLES = 40_000_000  # About 20 ms.
_MOST_DELAYS = 16
_DELAYS_AT_THE_START = 5


@dataclass(eq=False)
class Watch:
    current: ClassVar["Watch | None"] = None

    case: str  # The id.
    run: int | None  # As in `poison`; None under a sanitizer, which wants no guards.
    likely_type: DType  # For an allocator that is told no type.
    log: CallLog
    overhead: float = 0.0  # Seconds that were not the function's own.
    kernel: str = ""  # The one that is being interpreted.
    starts_late: bool = False  # Whether to hold up the current stream, for others that do not wait for it.
    delays: int = 0  # How often another stream was held up.
    before_launch: Callable[[], None] = field(default=lambda: None)
    _paused: int = 0

    @property
    def guards(self) -> bool:
        return self.run is not None and not self._paused

    def delay(self, sleep: Callable[[int], object]) -> None:
        """Make work on another stream late, so that a missing wait shows however short that work is."""
        if self.delays < _MOST_DELAYS:
            self.delays, self.log.other_stream = self.delays + 1, True
            sleep(_DELAY_CYCLES)

    def delay_start(self, sleep: Callable[[int], object]) -> None:
        if self.starts_late:
            sleep(_DELAYS_AT_THE_START * _DELAY_CYCLES)

    @contextmanager
    def active(self) -> Iterator[None]:
        Watch.current = self
        try:
            yield
        finally:
            Watch.current = None

    @contextmanager
    def paused(self, *, timed: bool = False) -> Iterator[None]:
        """Leave allocations alone. Unless the work is `timed`, it is no part of the kernel's time."""
        began, before = time.perf_counter(), self.overhead
        self._paused += 1
        try:
            yield
        finally:
            self._paused -= 1
            if not timed:
                self.overhead = before + time.perf_counter() - began
