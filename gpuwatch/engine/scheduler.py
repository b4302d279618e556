"""One run of a plan: a thread for each lane of devices, feeding their workers and surviving their loss."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any

from gpuwatch.apis import api_named_by
from gpuwatch.devices.errors import DeviceError
from gpuwatch.devices.telemetry.sampler import Sampler
from gpuwatch.engine.events import Listener, Notice
from gpuwatch.engine.planning.lanes import lanes
from gpuwatch.engine.planning.plan import Plan
from gpuwatch.engine.planning.unplaced import unplaced
from gpuwatch.engine.probing import Prober, as_warning
from gpuwatch.engine.repeat_command import repeat_command
from gpuwatch.engine.sanitizing import sanitize_cases, unmet
from gpuwatch.engine.saves import FilesByWorkload
from gpuwatch.engine.session_writer import SessionWriter
from gpuwatch.engine.shrinking import shrink, shrunk_examples
from gpuwatch.engine.soaking import Soaking, soak_in_turn
from gpuwatch.engine.workers.pool import WorkerPool
from gpuwatch.engine.workers.process import Stopped, Worker, WorkerLost
from gpuwatch.model.devices import DeviceInfo, Unavailable
from gpuwatch.model.findings import ERROR_KINDS, Finding
from gpuwatch.model.results import CaseResult, CaseState
from gpuwatch.report.names import WorkloadKey, shape_text
from gpuwatch.session.failures import FailureGroup, group_failures
from gpuwatch.session.session import Session, account
from gpuwatch.worker.protocol import Outcome, RunCases
from gpuwatch.worker.results import blank_result, error_result
from gpuwatch.workloads.digests import gather
from gpuwatch.workloads.spec import CaseSpec

# Cases sent at once. It also bounds how far a worker can run ahead of the journal.
_BATCH = 32
_SAMPLE_SECONDS = 1.0


def _shared_folder() -> TemporaryDirectory[str] | None:
    try:
        return TemporaryDirectory(prefix="gpuwatch-references-", ignore_cleanup_errors=True)
    except OSError:  # Each worker then computes its own.
        return None


class Scheduler:
    def __init__(
        self, pool: WorkerPool, plan: Plan, listener: Listener, dependencies: FilesByWorkload
    ) -> None:
        self._pool = pool
        self._plan = plan
        self._dependencies = dependencies
        self._lanes = lanes(plan)
        self._references = _shared_folder() if sum(map(len, self._lanes)) > 1 else None
        self._begin = replace(plan.begin(), references=self._references.name if self._references else None)
        self._writer = SessionWriter(plan, listener)
        self._options = replace(plan.options, circuit=self._writer.session.options.get("circuit"))
        self._sampler = Sampler(self._writer.session.devices, self._writer.sample, _SAMPLE_SECONDS)
        self._busy: dict[str, Worker] = {}  # By its key: the worker that has its latest request.
        self._errors: list[BaseException] = []
        # By the id of the planned device: what it has left for the end.
        self._probing: dict[str, Callable[[], None]] = {}

    def run(self) -> Session:
        plan, writer = self._plan, self._writer
        complete = False
        try:
            self._sampler.await_first()
            for result in plan.known:
                writer.add(result)
            for workload in {job.case.workload.target for job in plan.jobs}:
                self._dependencies[workload] = {}
            self._side_by_side([partial(self._drive_lane, lane) for lane in self._lanes])
            # A probe may hang a card, which other APIs would still be using.
            self._side_by_side([partial(self._probe_lane, lane) for lane in self._lanes])
            for result, planned in unplaced(plan, writer.session.cases):
                writer.add(result, planned=planned)
            for result in unmet(writer.session.cases, plan.standing.cases):
                writer.add(result)
            complete = True
            if plan.options.shrink and not plan.options.soak:
                groups = group_failures(writer.session.cases)
                self._side_by_side(
                    [partial(self._shrink_on, each, groups) for each in writer.session.devices]
                )
        except Stopped:
            pass
        finally:
            if not complete:  # Replies may still be on their way, which the next run must not get.
                for device in self._busy:
                    self._pool.dismiss(device)
            if self._references:
                self._references.cleanup()
            self._sampler.close()
            writer.finish(complete)
        return writer.session

    def _side_by_side(self, tasks: Sequence[Callable[[], None]]) -> None:
        def guarded(task: Callable[[], None]) -> None:
            try:
                task()
            except BaseException as error:
                self._errors.append(error)
                self._pool.stopping.set()
            finally:
                finished.release()

        finished = threading.Semaphore(0)
        for task in tasks:
            threading.Thread(target=guarded, args=(task,), name="gpuwatch-device", daemon=True).start()
        for _ in tasks:
            try:
                finished.acquire()
            except KeyboardInterrupt as interrupt:
                self._errors.insert(0, interrupt)
                self._pool.stopping.set()
                finished.acquire()
        if self._errors:
            raise self._errors[0]

    def _drive_lane(self, lane: list[DeviceInfo]) -> None:
        soaks = [
            soak
            for device in lane
            for soak in self._drive(device, [job.case for job in self._plan.jobs if job.device == device.id])
        ]
        if self._options.soak:
            soak_in_turn(soaks, self._options.soak)

    def _drive(self, device: DeviceInfo, cases: list[CaseSpec]) -> list[tuple[Soaking, CaseSpec]]:
        """Run a device's cases, and return those that are to be soaked instead."""
        if reason := self._plan.absent.get(device.id):
            self._give_up(device, cases, reason)
            return []
        if (opened := self._open(device, cases)) is None:
            return []
        ask, record = partial(self._ask, opened), partial(self._record, opened)
        sanitized = [case for case in cases if case.sanitize]
        cases = [case for case in cases if not case.sanitize]
        if self._options.soak:
            sanitize_cases(opened, sanitized, ask, record)
            soaking = Soaking(opened, self._writer, self._sampler, ask, record)
            return [(soaking, case) for case in cases]
        prober = Prober(self._options, ask)
        self._sweep(opened, [case for case in cases if not case.probe], prober)
        sanitize_cases(opened, sanitized, ask, record)
        if probes := [case for case in cases if case.probe]:
            self._probing[device.id] = partial(self._probe, opened, probes, prober)
        return []

    def _probe_lane(self, lane: list[DeviceInfo]) -> None:
        for device in (device for device in lane if device.id in self._probing):
            self._probing[device.id]()

    def _probe(self, device: DeviceInfo, probes: list[CaseSpec], prober: Prober) -> None:
        """A workload that fails as declared gets no warnings besides, and one that only skips no passes."""
        results = [result for result in list(self._writer.session.cases) if result.device == device.id]
        states: defaultdict[WorkloadKey, Counter[CaseState]] = defaultdict(Counter)
        for result in (result for result in results if not result.probe):
            states[result.source, result.workload][result.state] += 1
        unproven = {key for key, counts in states.items() if account(counts, stopped=False) != "pass"}
        known = {result.id for result in results}
        for planned in probes:
            if (planned.workload.source, planned.workload.name) in unproven and self._options.only_warns(
                planned
            ):
                self._writer.replan(-1)
                continue
            case, outcome = prober.run(planned)
            # The steps towards a threshold may end at a case that has its result already.
            self._record(device, case, replace(outcome, result=None) if case.id in known else outcome)
            known.update([case.id] if outcome.result else [])

    def _sweep(self, device: DeviceInfo, cases: list[CaseSpec], prober: Prober) -> None:
        waiting = deque(cases)
        while waiting:
            batch = list(islice(waiting, _BATCH))
            for position, case in enumerate(batch):
                outcome: Outcome = self._ask(device, case, None if position else RunCases(batch))
                self._record(device, waiting.popleft(), outcome)
                prober.learn(case, outcome)
                if outcome.device_lost and outcome.result:
                    waiting = self._after_loss(device, case, outcome.result, waiting)
                    break

    def _after_loss(
        self, device: DeviceInfo, lost: CaseSpec, result: CaseResult, waiting: deque[CaseSpec]
    ) -> deque[CaseSpec]:
        """Give up the workload's cases that are as large. The rest go smallest first, so a loss ends them."""
        own = [case for case in waiting if case.workload == lost.workload]
        kind = next(finding.kind for finding in reversed(result.findings) if finding.kind in ERROR_KINDS)
        reason = f"an earlier case of it, of {shape_text(result)}, ended in a {kind} error"
        self._give_up(device, [case for case in own if case.shape.volume >= lost.shape.volume], reason)
        smaller = sorted(
            (case for case in own if case.shape.volume < lost.shape.volume),
            key=lambda case: case.shape.volume,
        )
        return deque([*smaller, *(case for case in waiting if case.workload != lost.workload)])

    def _give_up(self, device: DeviceInfo, cases: list[CaseSpec], reason: str) -> None:
        for case in cases:
            if self._options.only_warns(case):
                self._writer.replan(-1)
            else:
                self._writer.add(blank_result(case, device).unrun(device.id, reason))

    def _ask(self, device: DeviceInfo, case: CaseSpec, request: object | None) -> Any:
        """Return the reply to a request, or else the next; a hang or a crash becomes an `Outcome`."""
        key = f"{device.id} sanitizing" if case.sanitize else device.id
        worker = self._busy[key] if request is None else None
        try:
            if worker is None:
                worker = self._busy[key] = self._pool.on_device(device, self._begin, key)
                worker.tell(request)
            outcome = worker.reply()
        except (WorkerLost, DeviceError) as error:
            lost = error if isinstance(error, WorkerLost) else WorkerLost(Finding("device", str(error)), {})
            result = error_result(case, device, lost.finding)
            result.findings[:0] = worker.found if worker else ()
            outcome = Outcome(result, lost.files, device_lost=True)
        if isinstance(outcome, Outcome) and outcome.device_lost:
            self._pool.dismiss(key)
        return outcome

    def _record(self, device: DeviceInfo, case: CaseSpec, outcome: Outcome, planned: bool = True) -> None:
        gather(self._dependencies[case.workload.target], outcome.files)
        changed = self._writer.depends_on(outcome.files)
        if (result := outcome.result) is None or (changed and self._options.only_warns(case)):
            self._writer.replan(-planned)
            return
        if changed and not result.failed:
            result = result.unrun(device.id, f"{changed[0]} changed during the run")
        if result.failed:
            soak = f" --soak {self._options.soak:g}" if result.soak else ""
            result.repeat = repeat_command(case, device.id, self._options) + soak
        self._writer.add(
            as_warning(result) if result.failed and self._options.only_warns(case) else result,
            planned=planned,
        )

    def _open(self, device: DeviceInfo, cases: list[CaseSpec]) -> DeviceInfo | None:
        """Return the device, or the one that takes its cases; or else give them their results."""
        try:
            self._pool.on_device(device, self._begin)
            return device
        except WorkerLost as lost:
            finding, falls_back = lost.finding, False
        except DeviceError as error:
            finding, falls_back = Finding("device", str(error)), error.failure.falls_back
        self._pool.dismiss(device.id)
        reason = f"{device.id} could not be opened: {finding.message}"
        # A device that was asked for by name must not be replaced.
        named = any(selector.strip().lower() != api_named_by(selector) for selector in self._options.devices)
        if named or not falls_back:
            self._writer.add(error_result(cases[0], device, finding))
            self._give_up(device, cases[1:], reason)
            return None
        self._writer.session.unavailable.append(Unavailable(device.api, reason, "check its driver"))
        spare = self._spare_for(device)
        self._writer.emit(Notice(f"{reason}. Using {spare.label} instead." if spare else f"{reason}."))
        # One CPU driver can stand in for another, but nothing can vouch for a GPU.
        if not (spare and device.kind == "cpu"):
            self._writer.replan(len(cases) if spare else 0)
            self._give_up(device, cases, reason)
        return spare and self._open(spare, cases)

    def _spare_for(self, device: DeviceInfo) -> DeviceInfo | None:
        devices = self._writer.session.devices
        for spare in self._plan.inventory.devices:
            allowed = spare.kind != "cpu" or not self._options.require_gpu
            if spare.api == device.api and allowed and spare not in devices:
                devices.append(spare)
                return spare
        return None

    def _shrink_on(self, device: DeviceInfo, groups: list[FailureGroup]) -> None:
        search = partial(shrink, self._pool, self._begin, device, options=self._options)
        for example in shrunk_examples(self._plan, groups, device, search):
            self._writer.add(example)
