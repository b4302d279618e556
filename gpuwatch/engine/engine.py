"""The engine: what both front ends, and `gw.run`, drive."""

import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from gpuwatch.apis import ALL_APIS, APIS
from gpuwatch.devices.errors import DeviceError, Failure
from gpuwatch.engine import saves
from gpuwatch.engine.events import Listener, Notice, Preparing, ignore
from gpuwatch.engine.options import RunOptions
from gpuwatch.engine.planning import rerun
from gpuwatch.engine.planning.collector import Catalog, Collector
from gpuwatch.engine.planning.discovery import Discovery, apis_needed
from gpuwatch.engine.planning.plan import (
    LoadedCircuit,
    Plan,
    at_full_load,
    check_applicable,
    deal,
    planned_cases,
    shard_of,
)
from gpuwatch.engine.planning.selection import Inventory, failed_apis, select_devices
from gpuwatch.engine.report_copies import withdraw_copies, write_copies
from gpuwatch.engine.scheduler import Scheduler
from gpuwatch.engine.shrinking import shrink
from gpuwatch.engine.workers.pool import WorkerPool, begin_request
from gpuwatch.engine.workers.process import Stopped, WorkerLost
from gpuwatch.errors import InputError, NoDeviceError
from gpuwatch.model.devices import DeviceInfo, unlisted_device
from gpuwatch.model.results import BUILT_IN, NO_DEVICE, CaseResult
from gpuwatch.paths import portable
from gpuwatch.reflect.interface import Module
from gpuwatch.session.session import UNKNOWN_PLAN, Session
from gpuwatch.suite import ON_REQUEST
from gpuwatch.worker.protocol import Examine, FilesUsed, WarmUp
from gpuwatch.worker.results import host_name
from gpuwatch.workloads.digests import MISSING, digests, stamp
from gpuwatch.workloads.kernel import Source
from gpuwatch.workloads.spec import CaseSpec, WorkloadSpec

_CANNOT_FINISH = (
    "the session does not record what it had left to run; repeat the commands that made it, or finish "
    "its parts and merge them again"
)


class Engine:
    """Keeps workers warm between runs.

    Its methods block, and are called one at a time, except `stop` and `close`. Those make any other raise
    `Stopped`, but `run` returns its incomplete session.
    """

    def __init__(self, timeout: float | None = None) -> None:
        """`timeout` is as `WorkerPool.timeout`, for what is asked before any plan."""
        if os.environ.get("GPUWATCH_WORKER"):
            raise InputError(
                "gw.run was called while a workload file was being loaded; "
                'put it in a test, or under `if __name__ == "__main__":`'
            )
        self._pool = WorkerPool()
        self._pool.timeout = timeout
        self._collector = Collector(self._pool)
        self._discovery = Discovery(self._pool)
        self._loaded_circuit: tuple[object, LoadedCircuit] | None = None
        self._dependencies: saves.FilesByWorkload = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stop(self) -> None:
        self._pool.stopping.set()

    def close(self) -> None:
        self._pool.close()

    def discover(self, apis: Iterable[str] = APIS) -> Inventory:
        self._pool.resume()
        return self._discovery.inventory(apis)

    def examine(self, source: Source) -> Module:
        """Compile and validate a kernel without running it."""
        self.discover(self._discovery.pending)
        try:
            module: Module = self._pool.worker(source.api, begin_request()).ask(Examine(source))
        except WorkerLost as lost:
            raise DeviceError(Failure.COMPILATION, f"{lost} {lost.finding.log}".strip()) from None
        return module

    def describe(
        self, targets: Sequence[str], lenient: bool = False, options: RunOptions | None = None
    ) -> Catalog:
        self._pool.resume()
        return self._collector.describe(targets, lenient, options or RunOptions())

    def estimate(self, workload: WorkloadSpec, device: DeviceInfo | None) -> WorkloadSpec:
        """Return the workload with its `memory` filled in."""
        return self._collector.estimate(workload, device)

    def files_used(
        self, catalog: Catalog, cases: Sequence[CaseSpec], devices: Sequence[DeviceInfo], seconds: float
    ) -> FilesUsed:
        """Find the files that these cases of the catalog use, taking `seconds` at most over a workload."""
        used = FilesUsed({name for files in (*catalog.files.values(), catalog.followed) for name in files})
        models = {(device.api, device.name): device for device in devices}.values()
        for workload in (workload for workload in catalog.workloads if workload.source != BUILT_IN):
            own = {id(case): case for case in cases if case.workload is workload}
            able = [device for device in models if device.api in (workload.apis or ALL_APIS)]
            if own:
                more = self._collector.files_used(workload, list(own.values()), able, seconds)
                used = FilesUsed(used.read | more.read, used.written | more.written)
        return used

    def sought_in_vain(self) -> set[str]:
        """The files that the latest cases of each workload looked for, and did not find."""
        tables = self._dependencies.values()
        return {name for files in tables for name in files if files[name] == MISSING}

    def plan(
        self,
        options: RunOptions,
        listener: Listener = ignore,
        lenient: bool = False,
        required_apis: Iterable[str] = (),
    ) -> Plan:
        """The cases of `required_apis` are planned even where the API has no device, and so do not run."""
        self._pool.resume()
        self._pool.timeout = options.timeout or 0
        # Drivers that are sure to be wanted load while the workloads and the circuit do.
        for api in apis_needed(Catalog(), options.devices) if options.targets or options.devices else APIS:
            self._discovery.start(api)
        catalog = self.describe(options.targets, lenient, options)
        for notice in catalog.notices:
            listener(Notice(notice))
        check_applicable(options, catalog)
        loaded_circuit = self._read_circuit(options.circuit, listener)
        cases, digest = shard_of(planned_cases(catalog.workloads, options, loaded_circuit), options.shard)
        inventory = self.discover(apis_needed(catalog, options.devices))
        try:
            devices = select_devices(inventory, options.devices, options.require_gpu)
        except NoDeviceError as error:
            if not options.expect_gpus or any(device.is_hardware for device in inventory.devices):
                raise
            # A node that has lost all its cards must still write a report, or no merge would miss them.
            devices = []
            listener(Notice(str(error)))
        gone = sorted(set(required_apis) - {device.api for device in devices})
        absent = {api: f"no {api} device is here" for api in gone} | failed_apis(inventory, options.devices)
        devices += (unlisted_device(api, host_name()) for api in absent)
        jobs = at_full_load(deal(cases, devices), devices, options)
        known = list(catalog.broken)
        plan = Plan(
            options, catalog, inventory, devices, jobs, loaded_circuit, known, absent=absent, digest=digest
        )
        # A machine must not be accepted without the load that was asked for.
        plan.unskippable = {(NO_DEVICE, case.id) for case in cases if case.workload.target in ON_REQUEST}
        return plan

    def replan(
        self, session: Session, cases: Sequence[CaseResult], options: RunOptions, listener: Listener = ignore
    ) -> Plan:
        """Plan exactly these cases of a session again, to be saved where `options` says.

        If it asks for sanitizing and the session did not, their workloads' sanitized cases are added.
        """
        adds = options.sanitize and not session.options.get("sanitize")
        options = rerun.stored_options(session, options)
        self._pool.timeout = options.timeout or 0
        targets = tuple(dict.fromkeys(map(rerun.target_of, cases)))
        if (
            len(cases) < len(session.cases) or session.stopped or adds
        ):  # It must not pass for the whole shard.
            options = replace(options, targets=targets, shard=None, expect_gpus=None)
        if not targets:
            raise InputError("there is no case to run again")
        self._prepare_rerun(session, targets)
        catalog = self.describe(targets, lenient=True, options=options)
        loaded_circuit = self._read_circuit(options.circuit, listener)
        listed = rerun.apis_used(session) if options.shard else set()  # `merge` compares the shards' devices.
        inventory = self.discover(apis_needed(catalog, ()) | listed)
        digest = session.plan if options.shard else rerun.partial_digest(session)
        empty = Plan(options, catalog, inventory, [], [], loaded_circuit, catalog.broken, digest=digest)
        plan = rerun.with_cases(empty, session, cases)
        return rerun.with_sanitized(plan) if adds else plan

    def resume(
        self, session: Session, options: RunOptions, listener: Listener = ignore, *, keep: bool
    ) -> Plan:
        """Plan what a session did not get to run.

        With `keep`, the plan is the whole session's, and starts from the results that still hold. Without, it
        has only what is unresolved, failures included.
        """
        unresolved = [case for case in session.cases if case.unresolved]
        if not session.stopped or session.plan == UNKNOWN_PLAN:
            cases = session.cases if keep else unresolved
            if session.stopped and not cases:
                raise InputError(_CANNOT_FINISH)
            plan = self.replan(session, cases, options, listener)
            if session.stopped:
                listener(Notice(f"The result will stay incomplete: {_CANNOT_FINISH}."))
                plan.digest = UNKNOWN_PLAN
            return rerun.keeping_results(plan, session) if keep else plan
        options = rerun.stored_options(session, options)
        self._prepare_rerun(session, options.targets)
        plan = self.plan(options, listener, required_apis=rerun.apis_used(session))
        plan.digest = plan.digest or rerun.partial_digest(session)
        plan = rerun.with_cases(plan, session, unresolved)
        return rerun.keeping_results(plan, session) if keep else rerun.without_resolved(plan, session)

    def _prepare_rerun(self, session: Session, targets: Sequence[str]) -> None:
        rerun.check_recorded(session, targets)
        self._discovery.forget_failures()

    def run(self, plan: Plan, listener: Listener = ignore) -> Session:
        self._pool.resume()
        return Scheduler(self._pool, plan, listener, self._dependencies).run()

    def shrink(self, session: Session, result: CaseResult, seconds: float) -> CaseResult:
        plan = self.replan(session, [result], RunOptions())
        if not result.failed or len(plan.jobs) != 1 or not plan.devices:
            return result
        options = replace(plan.options, shrink=seconds)
        shrunk = shrink(self._pool, plan.begin(), plan.devices[0], plan.jobs[0].case, result, options)
        amended = replace(result, shrunk=shrunk or result.shrunk)
        session.cases[:] = [amended if case.key == result.key else case for case in session.cases]
        return amended

    def await_change(
        self, plan: Plan, session: Session, cancelled: threading.Event, listener: Listener = ignore
    ) -> Plan | None:
        """Wait for a save that affects the plan, and return what to run again, failed cases first."""
        self._pool.resume()
        for device in (device for device in plan.devices if device in session.devices):
            with suppress(WorkerLost, DeviceError):  # The next run will meet the same trouble, and report it.
                self._pool.on_device(device, begin_request()).ask(WarmUp())
        changed: set[str] = set()
        watched = plan
        while saved := saves.await_save(watched, self._dependencies, cancelled):
            changed |= saved
            withdraw_copies(plan.options, session)
            try:
                watched = self.plan(plan.options, listener, lenient=True)
            except InputError as error:  # Such as a half-written circuit file; the next save may mend it.
                listener(Notice(str(error)))
                continue
            for name in saves.departed(plan, watched):
                listener(Notice(f"{name} is no longer among the workloads."))
            if len(affected := saves.affected(plan, watched, changed, self._dependencies, session)):
                return affected
            write_copies(plan.options, session, listener)  # The save changed nothing that was run.
        return None

    def _read_circuit(self, name: str | None, listener: Listener) -> LoadedCircuit | None:
        if name is None:
            return None
        from gpuwatch.circuits.files import read_circuit

        def progress(done: int, total: int) -> None:
            if self._pool.stopping.is_set():
                raise Stopped
            listener(Preparing(f"Reading {path.name}", done, total))

        path = Path(name).expanduser()
        identity = portable(path), stamp(path)
        if self._loaded_circuit is None or self._loaded_circuit[0] != identity:
            self._loaded_circuit = identity, LoadedCircuit(read_circuit(path, progress), digests([path]))
        return self._loaded_circuit[1]
