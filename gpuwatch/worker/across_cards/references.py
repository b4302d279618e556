"""Computing each reference once for all the devices of a machine, through files in a folder of the run's."""

import math
import os
import pickle
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from gpuwatch.dtypes import Array
from gpuwatch.judge.tolerance.instrumented import current_trial
from gpuwatch.judge.verdict import Verdict, status_of
from gpuwatch.model.devices import DeviceInfo
from gpuwatch.worker.across_cards.digests import digest_of_arrays
from gpuwatch.worker.heartbeat import Heartbeat
from gpuwatch.workloads.recording import Recording

_ROOM = 2 << 30
_WAITING = "waiting for another device's reference"
_PATIENCE = 120.0  # Seconds. The other may hang, and then all would wait for each other in turn.
# A reference that is quicker than locking, writing and reading its answer is not worth keeping.
_LEAST_SECONDS, _BYTES_A_SECOND = 3e-3, 1e9
_SHORTEST_SECONDS = 1e-4  # Any less is the cost of calling, and tells nothing of growth.
_LEAST_CHARGE = _ROOM >> 10  # For one answer, so that the files stay few, too.
_EVICT_AFTER = _ROOM >> 6  # That a worker has written. Evicting looks at every file.


class _Answer(NamedTuple):
    value: Any
    seconds: float
    processor_seconds: float

    @property
    def size(self) -> int:
        values = self.value if isinstance(self.value, tuple | list) else [self.value]
        return sum(getattr(each, "nbytes", 0) for each in values)

    @property
    def slow(self) -> bool:
        return self.seconds > _LEAST_SECONDS + self.size / _BYTES_A_SECOND


class ReferenceFolder:
    """The run's folder of answers, and what this worker has learnt of which are worth keeping there."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.quick: dict[object, float] = {}  # By reference: the amount up to which it should be quick.
        self._written = 0

    def keep(self, path: Path, answer: _Answer) -> None:
        # A full disk, or a value that cannot be pickled, only makes the others compute their own.
        with suppress(Exception), path.open("wb") as file:
            pickle.dump(answer, file, pickle.HIGHEST_PROTOCOL)
        self._written += max(answer.size, _LEAST_CHARGE)
        if self._written >= _EVICT_AFTER:
            self._written = 0
            with suppress(OSError):
                self._evict()

    def _evict(self) -> None:
        """Cards keep roughly in step, so the oldest answers are the least wanted."""
        answers = [
            (each.stat(), each.path) for each in os.scandir(self.path) if each.name.endswith(".pickle")
        ]
        room = _ROOM
        for status, path in sorted(answers, key=lambda each: -each[0].st_mtime):
            if (room := room - max(status.st_size, _LEAST_CHARGE)) < 0:
                Path(path).unlink()


class SharedReferences:
    """Those of one case. The first worker to need an answer computes it, while the others wait."""

    def __init__(
        self,
        folder: ReferenceFolder | None,
        recording: Recording,
        given: str,
        device: DeviceInfo,
        heartbeat: Heartbeat,
    ) -> None:
        self._heartbeat = heartbeat
        self._folder = folder
        self._recording = recording
        # What a workload has seen of its device may be part of its reference.
        self._saw_device = recording.saw_device
        model = replace(device, id="", host="", uuid=None, pci=None) if self._saw_device else None
        self._case = recording.case.id, given, model
        self._calls: Counter[tuple[int, str]] = Counter()
        self._called: set[int] = set()
        self._borrowed = False
        self._seconds_saved = 0.0  # By each reference's first call, which is the one that is timed.
        self.processor_seconds_saved = 0.0

    def judge(self, judging: Callable[[], Verdict]) -> Verdict:
        """Nothing fails on another worker's word: its reference may have kept some state for a check."""
        references = self._recording.references if self._folder else []
        for number, reference in enumerate(references):
            reference.share = partial(self._answer, number)
        try:
            verdict = judging()
        finally:
            for reference in references:
                reference.share = None
        if self._borrowed and status_of(verdict) != "pass":
            self.processor_seconds_saved = 0.0
            return judging()
        verdict.reference_seconds = max(0.0, verdict.reference_seconds + self._seconds_saved)
        return verdict

    def _answer(self, number: int, arrays: Sequence[Array], compute: Callable[[], Any]) -> Any:
        if current_trial():  # It has side effects, on the model of rounding.
            return compute()
        assert self._folder
        case, quick = self._recording.case, self._folder.quick
        reference = case.workload.target, repr(case.params), number
        amount = case.shape.volume + sum(array.nbytes for array in arrays)
        began, first = time.perf_counter(), number not in self._called
        self._called.add(number)
        # Most references take less time than the lock would.
        alone = amount <= quick.get(reference, -1)
        answer = _timed(compute) if alone else self._share(self._folder, number, arrays, compute)
        if not answer.slow:
            spare = max(1.0, _LEAST_SECONDS / max(answer.seconds, _SHORTEST_SECONDS))
            quick[reference] = max(amount * math.sqrt(spare), quick.get(reference, 0))  # As if quadratic.
        elif alone:
            del quick[reference]
        self._seconds_saved += first * (answer.seconds - (time.perf_counter() - began))
        return answer.value

    def _share(
        self, folder: ReferenceFolder, number: int, arrays: Sequence[Array], compute: Callable[[], Any]
    ) -> _Answer:
        from filelock import FileLock

        # A second call with the same arguments is made to see whether the answer changes.
        self._calls[call := (number, digest_of_arrays(arrays))] += 1
        name = xxh3_128_hexdigest(ascii((self._case, call, self._calls[call])).encode())
        path = folder.path / f"{name}.pickle"
        if answer := self._borrow(path):
            return answer
        with ExitStack() as held:
            lock = FileLock(path.with_name(f"{name[:3]}.lock"), _PATIENCE)
            # Waiting is not charged to the reference's deadline. Its `Timeout` is an OSError.
            with suppress(OSError), self._heartbeat.during(_WAITING, 2 * _PATIENCE, ("", None)):
                held.enter_context(lock.acquire(poll_interval=0.005))
            if path.exists():
                held.close()
                if answer := self._borrow(path):
                    return answer
            answer = _timed(compute)
            if answer.slow and answer.size < _ROOM and self._recording.saw_device == self._saw_device:
                folder.keep(path, answer)
            return answer

    def _borrow(self, path: Path) -> _Answer | None:
        try:
            with path.open("rb") as file:
                answer: _Answer = pickle.load(file)  # Only this user's workers can write to the folder.
        except Exception:  # It is not there, or not whole, or holds a class that cannot be imported.
            return None
        self._borrowed = True
        self.processor_seconds_saved += answer.processor_seconds
        return answer


def _timed(compute: Callable[[], Any]) -> _Answer:
    began, spent = time.perf_counter(), time.process_time()
    return _Answer(compute(), time.perf_counter() - began, time.process_time() - spent)
