"""Handing the engine's events to the UI thread, in batches that leave room for keys."""

import time
from collections import deque
from collections.abc import Callable

from gpuwatch.engine import events
from gpuwatch.tui.state.precedence import since_key, until_drawn
from gpuwatch.tui.state.task import Front, Task

_BATCH_SECONDS = 0.25
_TYPING_SECONDS = 0.4  # Another key is likely for this long after the last.
_BATCH_EVENTS = 300  # The most taken in between two key presses.


class Inbox:
    def __init__(self, front: Front, apply: Callable[[Task, events.Event], None]) -> None:
        self.paused = False
        self._drawn = 0.0
        self._front, self._apply = front, apply
        self._events: deque[tuple[Task, events.Event]] = deque()
        self._due = self._catching_up = False
        self._awaited = False  # A run has begun, and has no result yet.

    def __len__(self) -> int:
        return len(self._events)

    def key_pressed(self) -> None:
        """The best time for a batch is just after a key has been drawn, when the next is furthest off."""
        self._front.post(self._drain_if_stale, until_drawn())

    def put(self, task: Task, event: events.Event) -> None:
        """Called on the engine's threads. A run's start, first result and end do not wait for a batch."""
        self._events.append((task, event))
        first = self._awaited and isinstance(event, events.CaseFinished)
        self._awaited = isinstance(event, events.Started) or (self._awaited and not first)
        # After a save, drawing the start would only delay the first result.
        started = isinstance(event, events.Started) and task.scope != "workloads"
        if started or first or isinstance(event, events.Finished):
            self._front.post(self.drain, until_drawn())
        elif not self._due:
            self._due = True
            self._front.post(self._drain_between_keys, _BATCH_SECONDS)

    def clear(self) -> None:
        self._events.clear()
        self.paused = False

    def drain(self) -> None:
        """While results are queueing up, they are taken in faster than they are drawn."""
        batch = [self._events.popleft() for _ in range(0 if self.paused else min(len(self), _BATCH_EVENTS))]
        for task, event in batch:
            self._apply(task, event)
        behind = bool(batch and self._events)
        if behind and not self._catching_up:
            self._catching_up = True
            self._front.post(lambda: self._front.post(self._catch_up, until_drawn()), 0.002)
        routine = behind and all(isinstance(event, events.CaseFinished) for _, event in batch)
        if not routine or time.monotonic() - self._drawn >= _BATCH_SECONDS:
            self._drawn = time.monotonic()
            self._front.redraw()

    def _drain_if_stale(self) -> None:
        if self._events and time.monotonic() - self._drawn >= _BATCH_SECONDS / 2:
            self.drain()

    def _drain_between_keys(self) -> None:
        if (wait := _TYPING_SECONDS - since_key()) > 0:
            self._front.post(self._drain_between_keys, wait)
        else:
            self._due = False
            self.drain()

    def _catch_up(self) -> None:
        self._catching_up = False
        self.drain()
