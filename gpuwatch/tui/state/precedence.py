"""A key goes first. For a moment after it, other threads and the garbage collector wait.

The state is the process's, as the interpreter's lock and the collector are.
"""

import asyncio
import gc
import math
import time
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

_KEY_SECONDS = 0.06  # Enough to draw any key.
_pressed = -math.inf
_thresholds: tuple[int, ...] = ()  # The collector's, while it is held off.


def key_pressed() -> None:
    """Any thread may tell of one."""
    global _pressed
    _pressed = time.monotonic()


def hold_collector() -> None:
    """On the UI thread. A key that is held down still lets the collector in, once in each moment."""
    global _thresholds
    if not _thresholds:
        _thresholds = gc.get_threshold()
        gc.set_threshold(0)  # Not `gc.disable`, which a thread that reads a session sets and restores.
        asyncio.get_running_loop().call_later(_KEY_SECONDS, release_collector)


def release_collector() -> None:
    global _thresholds
    if _thresholds:
        gc.set_threshold(*_thresholds)
        _thresholds = ()


def since_key() -> float:
    return time.monotonic() - _pressed


def until_drawn() -> float:
    """The seconds that the last key still has to itself."""
    return max(0.0, _KEY_SECONDS - since_key())


def give_way() -> None:
    """For other threads: one that computes takes every second turn, and so doubles a key's time."""
    if seconds := until_drawn():
        time.sleep(seconds)


class GivingWay(Generic[T]):
    """For the long loops of other threads. While a key is held down, they go at a third of their speed."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[T]:
        due = 0.0
        for number, item in enumerate(self._items):
            if number % 16 == 0 and until_drawn() and time.monotonic() > due:
                give_way()
                due = time.monotonic() + _KEY_SECONDS / 2
            yield item
