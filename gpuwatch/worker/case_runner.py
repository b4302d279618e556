"""A case from start to verdict, on the worker's device."""

import io
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

from gpuwatch.circuits.model import Circuit
from gpuwatch.devices.contract import Device
from gpuwatch.devices.errors import DeviceError
from gpuwatch.devices.fit import with_most_threads
from gpuwatch.jsonable import plain
from gpuwatch.judge.case import OnFindings, judge
from gpuwatch.judge.empty import NO_LAUNCH
from gpuwatch.judge.evidence import Evidence
from gpuwatch.judge.tolerance.other_draws import other_draws
from gpuwatch.judge.verdict import Verdict
from gpuwatch.model.devices import DeviceInfo
from gpuwatch.model.results import BUILT_IN
from gpuwatch.reflect.problems import CompileError
from gpuwatch.worker import failures
from gpuwatch.worker.across_cards.digests import digest_of_recording, digests_of
from gpuwatch.worker.across_cards.references import ReferenceFolder, SharedReferences
from gpuwatch.worker.attempt import Attempt, conclude, timings_of
from gpuwatch.worker.calls import caches
from gpuwatch.worker.cut_loops import LoopCheck
from gpuwatch.worker.gathering import OWN_WORK_SECONDS, Gatherer
from gpuwatch.worker.heartbeat import Heartbeat
from gpuwatch.worker.kernel_files import called_files, kernel_files
from gpuwatch.worker.layouts.neutral import NeutralArguments
from gpuwatch.worker.layouts.survey import unforeseen_layouts
from gpuwatch.worker.protocol import Outcome, Settings
from gpuwatch.worker.resources import MemoryPool, Programs
from gpuwatch.worker.results import blank_result
from gpuwatch.worker.saved_arrays import save_arrays
from gpuwatch.worker.staging import LaunchError, stage
from gpuwatch.worker.survey.requirements import QuickCase, require_foreseen
from gpuwatch.workloads.case import Case
from gpuwatch.workloads.digests import present
from gpuwatch.workloads.errors import NotRun, Skipped, WorkloadError
from gpuwatch.workloads.loading.loader import Loader
from gpuwatch.workloads.recorder import record
from gpuwatch.workloads.recording import Recording
from gpuwatch.workloads.spec import CaseSpec
from gpuwatch.workloads.sweep.probes import NO_SUCH_INPUT
from gpuwatch.workloads.workload import Workload

# The user's Python may take this many launch timeouts, and longer on large cases.
_PYTHON_TIMEOUTS = 6
_LEAST_PYTHON_SECONDS = 10.0
_SLOWEST_PYTHON = 2e6  # Bytes, or units of size, a second.


class CaseRunner:
    def __init__(
        self,
        device: Device,
        heartbeat: Heartbeat,
        loader: Loader,
        depends_on: Callable[[dict[str, str]], None],
        on_findings: OnFindings = lambda findings: None,
    ) -> None:
        self._on_findings = on_findings
        self.device = device
        self.heartbeat = heartbeat
        self.pool = MemoryPool(device)
        self._programs = Programs(device, heartbeat, depends_on)
        self._loops = LoopCheck(device, heartbeat, self._programs, self.pool)
        self._neutral = NeutralArguments(device.info.api)
        self._uncached: set[str] = set()  # The settings of workloads that were found to cache no results.
        self.settings = Settings()
        self._circuit: Circuit | None = None
        self._references: ReferenceFolder | None = None
        self._loader = loader

    def begin(self, settings: Settings, circuit: Circuit | None, references: str | None = None) -> None:
        self.settings, self._circuit = settings, circuit
        self._references = ReferenceFolder(references) if references else None
        self._programs.refresh()
        self._neutral.forget()
        self._uncached.clear()

    def run(self, case: CaseSpec, keep_arrays: bool) -> Outcome:
        attempt = self.attempt(case)
        if attempt.recording.calls and attempt.result.status == "pass" and not case.sanitize:
            self._look_for_cache(attempt)
        folder = self.settings.save_failures
        if (
            folder
            and keep_arrays
            and attempt.result.status == "fail"
            and attempt.evidence
            and attempt.verdict
        ):
            self.heartbeat.announce("saving the failing case's arrays", OWN_WORK_SECONDS)
            save_arrays(folder, attempt.result, attempt.evidence, attempt.verdict)
        if not attempt.device_lost:
            self.pool.reclaim()
        return attempt.outcome()

    def attempt(self, case: CaseSpec, after: Recording | None = None) -> Attempt:
        """Run and judge a case, turning whatever goes wrong into its result."""
        attempt = Attempt(blank_result(case, self.device.info), Recording(case), after=after)
        result = attempt.result
        self._programs.trim()
        try:
            self._fit_and_run(attempt, self.device.info)
        except (Skipped, MemoryError) as ending:
            failures.record_skip(
                result, ending if isinstance(ending, Skipped) else NotRun("too little host memory")
            )
        except (WorkloadError, CompileError, LaunchError, DeviceError) as error:
            attempt.device_lost = failures.record_failure(result, error)
        attempt.files = self._loader.rested_on(attempt.files)
        if attempt.stage:
            result.kernels = kernel_files(attempt.stage, self.device.info.api, result.findings)
            result.kernels += called_files(attempt.recording, attempt.evidence, present(attempt.files))
        result.info = plain(attempt.recording.info | (attempt.verdict.info if attempt.verdict else {}))
        result.info |= attempt.evidence.runs[1].bandwidths() if attempt.evidence else {}
        return attempt

    def judge(self, evidence: Evidence) -> Verdict:
        self.heartbeat.announce("judging the results", OWN_WORK_SECONDS)
        recording = evidence.recording
        seconds = self._python_seconds(recording.case, sum(each.nbytes for each in evidence.runs[0].contents))
        for callback in recording.callbacks:
            callback.deadline = partial(self.heartbeat.during, f"in {callback.what}", seconds, callback.place)
        strict = self.settings.strict and not recording.case.probe
        return judge(evidence, self.settings.override, strict, self._on_findings)

    def timeout(self, case: CaseSpec) -> float:
        return self.settings.timeout or case.workload.timeout

    def _look_for_cache(self, attempt: Attempt) -> None:
        """Both runs have the same inputs, so an answer that is remembered takes another seed to show."""
        case = attempt.recording.case
        if case.probe or (setting := repr((case.workload.target, case.params))) in self._uncached:
            return
        self.pool.reclaim()
        other = self.attempt(caches.other_seed(case), after=attempt.recording)
        if caches.is_wrong(other.result) or other.device_lost:
            caches.blame(attempt.result, other.result, other.evidence, other.primed)
            attempt.evidence, attempt.verdict = other.evidence, other.verdict
            attempt.device_lost = other.device_lost
        elif case.shape.volume > 1:
            self._uncached.add(setting)

    def _fit_and_run(self, attempt: Attempt, info: DeviceInfo) -> None:
        """If a kernel allows smaller groups than its device, record the case again for that limit."""
        try:
            self._run_and_judge(attempt, info)
        except DeviceError as refusal:
            if not refusal.most_threads:
                raise
            self.pool.reclaim()
            attempt.recording, attempt.stage = Recording(attempt.recording.case), None
            try:
                self._fit_and_run(attempt, with_most_threads(info, refusal.most_threads))
            except LaunchError as error:
                # The workload insists on its groups, and the driver's refusal says best what is wrong.
                insists = isinstance(error.cause, DeviceError) and error.cause.failure.exceeds_limit
                raise (refusal if insists else error) from None

    def _run_and_judge(self, attempt: Attempt, info: DeviceInfo) -> None:
        began = time.perf_counter()
        recording, settings = attempt.recording, self.settings
        case = recording.case
        writes = self._loader.writes
        workload = self._loader.workload(case.workload.file, case.workload.name)
        if objection := workload.spec.objection_to_case(case):
            raise Skipped(objection)
        self.heartbeat.announce(
            "in the workload function", self._python_seconds(case, case.shape.volume), workload.place
        )
        with attempt.costed():
            record(workload, recording, info, settings.max_memory, self._circuit)
        if self._loader.writes != writes:
            self._programs.refresh()
        if case.probe == case.pattern and not recording.patterned:
            raise Skipped(f"{NO_SUCH_INPUT} {case.pattern} values")
        if info.api not in recording.apis:
            require_foreseen(recording)
            attempt.has_source = False
            return
        attempt.stage = stage(recording, info, self._programs, self.pool, attempt.files)
        if case.sanitize and recording.launches_nothing:
            raise Skipped(NO_LAUNCH)
        if case.sanitize:
            from gpuwatch.worker.sanitizing import sanitize

            attempt.device_lost, attempt.seconds = sanitize(
                attempt.result, attempt.stage, self.device, self.heartbeat, self._programs, self.timeout(case)
            )
            return
        gatherer = Gatherer(self.device, self.heartbeat, self.pool, self._loops)
        attempt.evidence = gatherer.gather(
            attempt.stage, attempt, self.timeout(case), self._checks_loops(recording)
        )
        given = digest_of_recording(recording)
        shared = SharedReferences(self._references, recording, given, info, self.heartbeat)
        with attempt.costed():
            attempt.verdict = verdict = shared.judge(partial(self.judge, attempt.evidence))
        attempt.seconds += shared.processor_seconds_saved
        again = partial(self._record_other, workload, info, Case)
        if draws := other_draws(recording, verdict.tensors, verdict.findings, again):
            attempt.evidence.other_draws = draws
            attempt.verdict = self.judge(attempt.evidence)
        if attempt.verdict.findings and not self._checks_loops(recording):
            self._loops.run(copies := self._loops.copies(attempt.stage), attempt.stage.frames)
            attempt.verdict.notes += copies.notes
        conclude(attempt.result, attempt.stage, attempt.verdict)
        attempt.result.timings = timings_of(
            attempt.stage, attempt.evidence, attempt.verdict, time.perf_counter() - began
        )
        if attempt.result.status == "pass":
            attempt.result.digests = digests_of(attempt.evidence, attempt.stage, given)
            neutral = self._neutral.notes(
                attempt.stage, partial(self._record_other, workload, info, QuickCase)
            )
            attempt.result.notes += [*unforeseen_layouts(recording), *neutral]

    def _record_other(
        self, workload: Workload, info: DeviceInfo, kind: type[Case], case: CaseSpec
    ) -> Recording:
        recording, seconds = Recording(case), self._python_seconds(case, case.shape.volume)
        self.heartbeat.announce("in the workload function", seconds, workload.place)
        with redirect_stdout(unwanted := io.StringIO()), redirect_stderr(unwanted):  # Not this case's output.
            record(workload, recording, info, self.settings.max_memory, self._circuit, kind)
        return recording

    def _checks_loops(self, recording: Recording) -> bool:
        """The tests show that the built-ins' loops end, so a cut matters only where it explains a failure."""
        return self.settings.strict or recording.case.workload.source != BUILT_IN

    def _python_seconds(self, case: CaseSpec, amount: int) -> float:
        return max(_LEAST_PYTHON_SECONDS, _PYTHON_TIMEOUTS * self.timeout(case)) + amount // _SLOWEST_PYTHON
