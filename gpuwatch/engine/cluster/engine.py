"""The head's engine: it loads the workloads to learn their files, and leaves the devices to the nodes."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gpuwatch.apis import APIS
from gpuwatch.engine.cluster import reruns
from gpuwatch.engine.cluster.connection import Connection
from gpuwatch.engine.cluster.dealing import ClusterPlan, joined_plan
from gpuwatch.engine.cluster.head import ClusterRun
from gpuwatch.engine.cluster.messages import NodePlan, count_declared
from gpuwatch.engine.cluster.nodes import Nodes
from gpuwatch.engine.cluster.sources import Shipment, pack, present_files, to_send_first
from gpuwatch.engine.engine import Engine
from gpuwatch.engine.events import Listener, Preparing, ignore
from gpuwatch.engine.options import RunOptions
from gpuwatch.engine.planning import rerun
from gpuwatch.engine.planning.collector import Catalog
from gpuwatch.engine.planning.discovery import apis_needed
from gpuwatch.engine.planning.plan import Plan, check_applicable, planned_cases
from gpuwatch.engine.planning.selection import Inventory
from gpuwatch.errors import InputError
from gpuwatch.model.devices import NodeInfo
from gpuwatch.model.results import CaseResult
from gpuwatch.paths import portable
from gpuwatch.session.session import UNKNOWN_PLAN, Session
from gpuwatch.text import count_of
from gpuwatch.worker.survey.requirements import stand_in

_SURVEY_SECONDS = 5.0  # For each workload, beyond its smallest cases.
_Request = tuple[str, Sequence[object], dict[str, object]]  # An engine's method, and what it takes.


class ClusterEngine(Engine):
    def __init__(self, address: str, timeout: float | None = None) -> None:
        super().__init__(timeout)
        self._address = address
        self._latest: object = None  # The shares of the one plan that the nodes hold.

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(Connection(self._address), self._pool.stopping)

    def close(self) -> None:
        super().close()
        if "_nodes" in vars(self):
            self._nodes.close()

    def discover(self, apis: Iterable[str] = APIS) -> Inventory:
        """List each id once, since a selector is applied on every node."""
        self._enlist((), ignore)
        replies = self._ask(pack(()), "discover", dict.fromkeys(self._nodes.ids, (list(apis),)))
        found = [reply for reply in replies.values() if isinstance(reply, Inventory)]
        devices = {device.id: device for each in found for device in each.devices}
        missing = {entry.api: entry for each in found for entry in each.unavailable}
        listed = {device.api for device in devices.values()}
        return Inventory(list(devices.values()), [missing[api] for api in missing if api not in listed])

    def plan(
        self,
        options: RunOptions,
        listener: Listener = ignore,
        lenient: bool = False,
        required_apis: Iterable[str] = (),
    ) -> Plan:
        self._enlist((), listener)
        catalog = self._catalog(options.targets, lenient, options)
        check_applicable(options, catalog)
        request: _Request = "plan", (_for_nodes(options),), {"lenient": lenient}
        replies = self._plans(options, catalog, (), dict.fromkeys(self._nodes.ids, request))
        replies |= _short_of_cases(replies, catalog, options)
        return self._held(
            joined_plan(options, catalog, replies, self._nodes.ids, reruns.Division(), listener)
        )

    def replan(
        self, session: Session, cases: Sequence[CaseResult], options: RunOptions, listener: Listener = ignore
    ) -> Plan:
        if not cases:
            raise InputError("there is no case to run again")
        return self._again(session, cases, options, listener, "repeat")

    def resume(
        self, session: Session, options: RunOptions, listener: Listener = ignore, *, keep: bool
    ) -> Plan:
        cases = [case for case in session.cases if keep or case.unresolved]
        return self._again(session, cases, options, listener, "finish" if keep else "unresolved")

    def run(self, plan: Plan, listener: Listener = ignore) -> Session:
        assert isinstance(plan, ClusterPlan) and plan.shares is self._latest
        self._pool.resume()
        return ClusterRun(plan, listener, self._nodes.call, self._nodes.dismiss, self._pool.stopping).run()

    def shrink(self, session: Session, result: CaseResult, seconds: float) -> CaseResult:
        session_of_all = replace(session, options=session.options | {"spread": False})
        plan = self.replan(session_of_all, [result], RunOptions())
        if isinstance(plan, ClusterPlan) and result.host in plan.shares:
            part = replace(session, cases=[result], telemetry=[])
            reply = self._nodes.ask("shrink", {result.host: (part, result, seconds)})[result.host]
            if isinstance(reply, Exception):
                raise InputError(f"node {result.host} could not shrink it: {reply}")
            result = reply
            session.cases[:] = [result if case.key == result.key else case for case in session.cases]
        return result

    def await_change(
        self, plan: Plan, session: Session, cancelled: threading.Event, listener: Listener = ignore
    ) -> Plan | None:
        raise InputError("saves are not watched on a cluster")

    def _held(self, plan: ClusterPlan) -> Plan:
        self._latest = plan.shares
        return plan

    def _enlist(self, earlier: Sequence[NodeInfo], listener: Listener) -> None:
        self._latest = None
        self._pool.resume()
        listener(Preparing("Starting the nodes"))
        self._nodes.enlist(earlier, listener)

    def _catalog(self, targets: Sequence[str], lenient: bool, options: RunOptions) -> Catalog:
        self._pool.timeout = options.timeout or 0
        return self.describe(targets, lenient, options)

    def _again(
        self,
        session: Session,
        cases: Sequence[CaseResult],
        given: RunOptions,
        listener: Listener,
        mode: reruns.Mode,
    ) -> Plan:
        options, theirs = rerun.stored_options(session, given), _for_nodes(given)
        whole = mode != "repeat" and session.stopped and session.plan != UNKNOWN_PLAN
        targets = options.targets if whole else tuple(dict.fromkeys(map(rerun.target_of, cases)))
        rerun.check_recorded(session, targets)
        self._enlist(reruns.nodes_of(session), listener)
        catalog = self._catalog(targets, not whole, options)
        divide = reruns.divide_spread if options.spread else reruns.divide
        division = divide(session, cases, self._nodes.ids, mode)
        requests: dict[str, _Request] = {
            host: ("replan", (part, wanted, theirs), {})
            if mode == "repeat"
            else ("resume", (part, theirs), {"keep": mode == "finish"})
            for host, (part, wanted) in division.parts.items()
        }
        replies = self._plans(options, catalog, session.sources, requests)
        if whole:
            afresh = {host: replies[host] for host, (part, _) in division.parts.items() if part.stopped}
            replies |= _short_of_cases(afresh, catalog, options)
        return self._held(joined_plan(options, catalog, replies, self._nodes.ids, division, listener))

    def _plans(
        self, options: RunOptions, catalog: Catalog, sources: Iterable[str], requests: Mapping[str, _Request]
    ) -> dict[str, Any]:
        """Have each node plan, and again while it lacks a file that is here. Return its plan or its error."""
        devices = list(map(stand_in, sorted(apis_needed(catalog, options.devices))))
        cases = planned_cases(catalog.workloads, options, None)
        used = self.files_used(catalog, cases, devices, _SURVEY_SECONDS)
        circuit = [portable(Path(options.circuit).expanduser())] if options.circuit else []
        shipment = pack(to_send_first(used.read, [*sources, *circuit]), used.written)
        replies, sent = self._ask(shipment, "plan", requests), set(shipment.files)
        while True:
            plans = {host: reply for host, reply in replies.items() if isinstance(reply, NodePlan)}
            if not (more := present_files({name for plan in plans.values() for name in plan.lacking}) - sent):
                return replies
            replies |= self._ask(pack(more), "plan", {host: requests[host] for host in plans}, adding=True)
            sent |= more

    def _ask(
        self, shipment: Shipment, method: str, arguments: Mapping[str, Sequence[object]], adding: bool = False
    ) -> dict[str, Any]:
        shared = self._nodes.connection.shared(shipment)
        errors = self._nodes.ask("prepare", {host: (host, shared, adding) for host in arguments})
        return errors | self._nodes.ask(
            method, {host: arguments[host] for host in errors if not errors[host]}
        )


def _short_of_cases(
    replies: Mapping[str, Any], catalog: Catalog, options: RunOptions
) -> dict[str, InputError]:
    """Each node loads the workloads itself, and the cases that it never learns of would not be missed."""
    here, errors = count_declared(catalog, options), {}
    for host, plan in replies.items():
        if isinstance(plan, NodePlan):
            broken = {result.source for result in plan.known if result.unloaded}
            for target in (each.target for each in catalog.workloads if each.source not in broken):
                if plan.declared[target] < here[target]:
                    errors[host] = InputError(
                        f"{target} has {count_of(here[target], 'case')} here, but {plan.declared[target]:,} "
                        f"on node {host}, which is sent no environment variables, and only the files that "
                        "workloads open."
                    )
    return errors


def _for_nodes(options: RunOptions) -> RunOptions:
    """Paths count from the working directory, and only the head keeps reports."""
    stored = options.stored()
    targets = zip(options.targets, stored.get("targets", ()), strict=True)
    return replace(
        options,
        targets=tuple(name if given == name else f"./{name}" for given, name in targets),
        circuit=stored.get("circuit"),
        save_failures=options.save_failures and portable(options.save_failures),
        ray=None,
        sessions=None,
        json=None,
        junit=None,
    )
