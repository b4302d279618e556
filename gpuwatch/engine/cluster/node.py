"""What runs in a node's actor: a whole engine, in a copy of the head's sources."""

import os
import pickle
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuwatch.engine import events
from gpuwatch.engine.cluster.messages import Batch, NodePlan, count_declared
from gpuwatch.engine.cluster.outbox import Outbox
from gpuwatch.engine.cluster.sources import Mirror, Shipment
from gpuwatch.engine.cluster.wire import pack_result
from gpuwatch.engine.engine import Engine
from gpuwatch.engine.planning.plan import Plan
from gpuwatch.engine.planning.selection import Inventory
from gpuwatch.model.devices import Reading
from gpuwatch.model.results import NO_DEVICE, CaseResult
from gpuwatch.paths import located, portable
from gpuwatch.session.session import Session
from gpuwatch.worker.results import HOST_VARIABLE, host_name
from gpuwatch.workloads.digests import MISSING, digest


class Node:
    """The head calls one method at a time, but for `stop` and `close`."""

    def __init__(self) -> None:
        self._engine = Engine()
        self._mirror = Mirror()
        self._plan: Plan | None = None
        self._run: _Run | None = None

    def prepare(self, host: str, shipment: Shipment, adding: bool) -> None:
        if host != os.environ.get(HOST_VARIABLE):  # Workers inherit the name.
            self._engine.close()
            os.environ[HOST_VARIABLE] = host
            self._engine = Engine()
        self._mirror.unpack(shipment, adding=adding)

    def discover(self, apis: Sequence[str]) -> Inventory:
        return self._engine.discover(apis)

    def plan(self, method: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> NodePlan:
        """`method` is the engine's `plan`, `replan` or `resume`."""
        said: list[events.Event] = []
        plan: Plan = getattr(self._engine, method)(*arguments, listener=said.append, **keywords)
        self._plan = plan
        # With the real devices, a workload may ask for files that the head did not foresee.
        used = self._engine.files_used(plan.catalog, [job.case for job in plan.jobs], plan.devices, 0)
        return NodePlan(
            plan.options,
            plan.devices,
            plan.inventory.unavailable,
            pickle.dumps(plan.jobs),
            plan.known,
            plan.owed,
            plan.absent,
            plan.digest,
            [event for event in said if isinstance(event, events.Notice)],
            {name for name in self._mirror.inside(used.read) if digest(located(name)) == MISSING},
            count_declared(plan.catalog, plan.options),
        )

    def start(self, positions: Sequence[int] | None, seconds: float) -> Batch:
        """Run the plan's jobs at these positions, or else all, and return the first batch."""
        assert self._plan is not None
        plan = self._plan
        if positions is not None:
            plan = replace(plan, jobs=[plan.jobs[position] for position in positions])
        if not plan.options.spread and all(job.device == NO_DEVICE for job in plan.jobs):
            # Whatever the other nodes find, this one was not validated.
            plan = replace(plan, unskippable={(NO_DEVICE, job.case.id) for job in plan.jobs})
        self._run = _Run(self._engine, replace(plan, owed=[]), self._mirror)
        return self.take(seconds)

    def take(self, seconds: float) -> Batch:
        assert self._run is not None
        return self._run.take(seconds)

    def shrink(self, session: Session, result: CaseResult, seconds: float) -> CaseResult:
        return self._engine.shrink(session, result, seconds)

    def stop(self) -> None:
        if self._run:
            self._run.stop()

    def close(self) -> None:
        self._engine.close()
        self._mirror.close()


class _Run:
    def __init__(self, engine: Engine, plan: Plan, mirror: Mirror) -> None:
        self._engine, self._plan, self._mirror = engine, plan, mirror
        self._outbox = Outbox(plan.known)
        self._session = Session(planned=len(plan))
        self._told = replace(self._session)
        self._readings: dict[int, Reading] = {}  # Those that were sent, and that the session still keeps.
        self._stopped = False
        self._error = ""
        threading.Thread(target=self._run, name="gpuwatch-run", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._engine.stop()

    def take(self, seconds: float) -> Batch:
        results, notices, last = self._outbox.take(seconds)
        session = self._session
        renamed = self._mirror.renamed(list(session.sources))
        batch = Batch(notices=notices, last=last, error=self._error)
        for result in results:
            if result.saved:
                result.saved = self._hand_over(located(result.saved), batch)
            parts = pack_result(result)
            batch.results.append(tuple(self._mirror.as_on_the_head(part, renamed) for part in parts))
        sent, self._readings = self._readings, {id(each): each for each in list(session.telemetry)}
        batch.readings = [reading for key, reading in self._readings.items() if key not in sent]
        now = replace(
            session,
            cases=[],
            telemetry=[],
            devices=list(session.devices),
            unavailable=list(session.unavailable),
            sources={renamed.get(name, name): hashed for name, hashed in list(session.sources.items())},
        )
        batch.replanned = now.planned - self._told.planned
        batch.session = now if last or replace(self._told, planned=now.planned) != now else None
        self._told = now
        if last:
            batch.lacking = self._mirror.inside(self._engine.sought_in_vain())
        return batch

    def _hand_over(self, arrays: Path, batch: Batch) -> str:
        """Nodes give their files the same names, so on the head each has a folder."""
        name = portable(Path(self._plan.options.save_failures or "", host_name(), arrays.name))
        if arrays.exists():  # Unless the result is an amendment.
            batch.arrays[name] = arrays.read_bytes()
            arrays.unlink()
        return name

    def _hear(self, event: events.Event) -> None:
        if isinstance(event, events.Started):
            self._session = event.session
            if self._stopped:  # The request came before there was a run to stop.
                self._engine.stop()
        self._outbox(event)

    def _run(self) -> None:
        try:
            self._engine.run(self._plan, self._hear)
        except Exception as error:
            self._error = f"{type(error).__name__}: {error}"
        finally:
            self._outbox.close()
