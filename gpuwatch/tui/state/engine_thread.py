"""The one thread that talks to the engine, so that no driver can hold up the screen."""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from gpuwatch.engine.options import RunOptions
from gpuwatch.errors import InputError
from gpuwatch.tui.state.precedence import give_way

if TYPE_CHECKING:
    from gpuwatch.engine.engine import Engine

T = TypeVar("T")
Post = Callable[[Callable[[], object]], object]  # Has the UI thread call something.

# A large report takes a few seconds to write. Past this, the journal still holds every result.
_SAVE_SECONDS = 10.0


def new_engine(given: RunOptions) -> "Engine":
    from gpuwatch.engine.cluster.choice import engine_for

    return engine_for(given, given.timeout or 0)


def _message(error: Exception) -> str:
    """Empty if the user stopped the work, which needs no explaining."""
    from gpuwatch.engine.workers.process import Stopped

    if isinstance(error, InputError | OSError):
        return str(error)
    return "" if isinstance(error, Stopped) else f"internal error: {type(error).__name__}: {error}"


def attempt(
    post: Post, work: Callable[[], T], done: Callable[[T], object], failed: Callable[[str], object]
) -> None:
    """Do blocking work here, and hand its outcome to the UI thread."""
    give_way()
    try:
        outcome = partial(done, work())
    except Exception as error:  # Whatever it is, the results on screen are worth more than a traceback.
        outcome = partial(failed, _message(error))
    give_way()
    post(outcome)


def in_background(
    post: Post, work: Callable[[], T], done: Callable[[T], object], failed: Callable[[str], object]
) -> None:
    """For work that needs no engine, such as reading a session."""
    threading.Thread(target=attempt, args=(post, work, done, failed), daemon=True).start()


class EngineThread:
    """Makes the engine on first use, so that looking at a saved session touches no driver."""

    def __init__(self, post: Post, make_engine: Callable[[], "Engine"]) -> None:
        self._post = post
        self._make_engine = make_engine
        self._engine: Engine | None = None
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._closed = False
        self.saving = threading.Lock()  # Held by a job that has results to save.
        threading.Thread(target=self._serve, name="gpuwatch-engine", daemon=True).start()

    def submit(
        self, work: Callable[["Engine"], T], done: Callable[[T], object], failed: Callable[[str], object]
    ) -> None:
        self._jobs.put(lambda: attempt(self._post, lambda: work(self._started()), done, failed))

    def stop(self) -> None:
        if self._engine:
            self._engine.stop()

    def close(self) -> None:
        """Stop the run, let it save, and end the workers. Any thread may call this, more than once."""
        self._closed = True
        self._jobs.put(lambda: None)
        self.stop()
        if self.saving.acquire(timeout=_SAVE_SECONDS):
            self.saving.release()
        if self._engine:
            self._engine.close()

    def _started(self) -> "Engine":
        self._engine = self._engine or self._make_engine()
        return self._engine

    def _serve(self) -> None:
        while True:
            job = self._jobs.get()
            if self._closed:
                return
            job()
