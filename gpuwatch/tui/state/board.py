"""The results on screen: the newest of every case, over a run and its re-runs."""

from collections import Counter, defaultdict, deque
from dataclasses import replace
from pathlib import Path

from gpuwatch.cards.fleet import Fleet, judge_cards
from gpuwatch.model.devices import DeviceInfo
from gpuwatch.model.results import CaseResult
from gpuwatch.report.causes import Cause, cause_of
from gpuwatch.report.names import WorkloadKey, device_label
from gpuwatch.report.totals import Standing, Tally, standing_of
from gpuwatch.session.merge import end_to_end
from gpuwatch.session.pairing import DeviceKey, devices_of
from gpuwatch.session.session import Session, SessionStatus, account
from gpuwatch.tui.state.index import Group, Index, group_of
from gpuwatch.tui.state.runs import BoardRun, Scope, change_of, obsolete_after

_MOST_RECENT = 40
_JUDGED_AT_ONCE = 2000  # Cases and readings; about 5 ms.


class Board:
    def __init__(self) -> None:
        self.run: BoardRun | None = None
        self.earlier: dict[tuple[str, str, str], CaseResult] = {}
        self.previous: Session | None = None  # What was on the board before the current run.
        self.devices: dict[DeviceKey, DeviceInfo | None] = {}
        self.unfinished: Session | None = None  # A run that was stopped, whatever has passed since.
        self.fleet = Fleet()  # Judged when a run begins and ends, and meanwhile by the screen of cards.
        self.judged = True  # Otherwise a run has ended, and the controller is judging its cards.
        self.revision = 0  # Counts every change.
        self._clear()

    def _clear(self) -> None:
        self.cases: list[CaseResult] = []  # A new list means that the rows were numbered afresh.
        self.runs: list[BoardRun] = []  # By row.
        self._distinct_runs: dict[int, BoardRun] = {}  # Those that have rows.
        self.cells: dict[WorkloadKey, dict[DeviceKey, Tally]] = defaultdict(lambda: defaultdict(Tally))
        self.counts = Tally()
        self.index = Index()
        self.recent: deque[int] = deque(maxlen=_MOST_RECENT)  # The rows that the current run gave last.
        self.rows_by_workload: defaultdict[WorkloadKey, list[int]] = defaultdict(list)
        self.causes: dict[Group, Cause] = {}
        self.unexplained: dict[WorkloadKey, None] = {}  # Those whose causes are behind, longest first.
        self._standings: dict[Group, Standing] = {}
        self._rows: dict[tuple[str, str, str], int] = {}

    @classmethod
    def of(cls, session: Session, path: Path | None) -> "Board":
        """A board of a saved session."""
        board = cls()
        board.begin(session)
        for case in session.cases:
            board.add(case)
        board.finish(session, path).opened = True
        if not board.judged:
            board.judge()
        return board

    def compare_with(self, session: Session) -> None:
        """On an empty board: mark the results to come with how they differ from these."""
        self.previous = session
        self.earlier = {case.key: case for case in session.cases}

    def begin(self, session: Session) -> None:
        if self.run:
            self.previous = self.as_session()
        self.run = BoardRun(session, session.planned, live=True)
        self.fleet = self.fleet if self.cases else judge_cards(replace(session, cases=[], telemetry=[]))
        self.recent.clear()
        self.revision += 1
        for key, device in devices_of(session).items():
            self.devices[key] = device if device in session.devices else self.devices.get(key)

    def add(self, case: CaseResult) -> None:
        """Record a result of the current run, in the place of the same case's earlier one."""
        assert self.run
        row = self._rows.get(case.key)
        if row is not None and self.runs[row] is not self.run:
            self.earlier[case.key] = self.cases[row]
        self.recent.append(self._store(case, self.run))

    def amend(self, case: CaseResult) -> None:
        """Replace a result that was shrunk or soaked further."""
        if (row := self._rows.get(case.key)) is not None:
            self._store(case, self.runs[row])

    def finish(self, session: Session, path: Path | None, scope: Scope = "cases") -> BoardRun:
        assert self.run
        self.run.session, self.run.path, self.run.live = session, path, False
        if scope == "files" or (scope == "unresolved" and not session.stopped):
            self.unfinished = session if session.stopped else None
        elif (
            session.stopped
            and self.unfinished is None
            and (scope != "cases" or self.run.counts == self.counts)
        ):
            self.unfinished = session
        if session.complete and len(self.cases) > self.run.counts.total():
            self._drop_obsolete(scope)
        self.judged = False
        if len(self.cases) + len(session.telemetry) <= _JUDGED_AT_ONCE:
            self.judge()
        self.revision += 1
        self.unexplained |= dict.fromkeys(workload for workload, _ in self.run.changes)
        return self.run

    def judge(self) -> None:
        self.fleet, self.judged = judge_cards(self.on_screen()), True

    @property
    def status(self) -> SessionStatus:
        """Of every row, since a few cases passing again say nothing for the rest."""
        states = Counter(self.counts)
        states["not_run"] += self.unfinished is not None or not self.judged
        return account(states, self.run is not None and self.run.session.stopped, self.fleet)

    @property
    def unresolved(self) -> bool:
        return bool(self.counts.failed or self.counts["not_run"] or self.unfinished is not None)

    def row_of(self, case: CaseResult) -> int | None:
        return self._rows.get(case.key)

    def newest(self, case: CaseResult) -> CaseResult:
        """A re-run or a shrink may have replaced it."""
        row = self.row_of(case)
        return case if row is None else self.cases[row]

    def tally(self, group: Group) -> Tally:
        return self.cells[group[0]][group[1]]

    def standing(self, group: Group) -> Standing:
        if group not in self._standings:
            self._standings[group] = standing_of(self.tally(group))
        return self._standings[group]

    def cases_of(self, workload: WorkloadKey) -> list[CaseResult]:
        return [self.cases[row] for row in self.rows_by_workload.get(workload, ())]

    def device_label(self, key: DeviceKey) -> str:
        return device_label(self.devices, key)

    def on_every_device(self, case: CaseResult) -> list[CaseResult]:
        rows = (self._rows.get((*device, case.id)) for device in self.devices)
        return [self.cases[row] for row in rows if row is not None]

    def as_session(self) -> Session:
        """Every row as one session, to repeat or compare. It is never saved."""
        assert self.run
        sources = (self.previous.sources if self.previous is not None else {}) | self.run.session.sources
        devices = [device for device in self.devices.values() if device]
        return replace(self.run.session, cases=list(self.cases), devices=devices, sources=sources)

    def on_screen(self) -> Session:
        """Every row as one session with the board's verdict, to export."""
        assert self.run
        if self.run.counts.total() == len(self.cases) and (
            self.unfinished is None or self.run.session.stopped
        ):
            return self.run.session
        runs = self._distinct_runs.values()
        widest = max(runs, key=lambda run: run.counts.total(), default=self.run)
        stopped = self.unfinished is not None or self.run.session.stopped
        planned = max(len(self.cases), self.unfinished.planned if self.unfinished is not None else 0)
        return replace(
            self.as_session(),
            options=widest.session.options,
            plan=widest.session.plan,
            hosts=widest.session.hosts,
            telemetry=end_to_end(run.session for run in runs),
            unavailable=widest.session.unavailable,
            seconds=sum(run.session.seconds for run in runs),
            planned=planned,
            complete=not stopped,
        )

    def _drop_obsolete(self, scope: Scope) -> None:
        """A re-run of a few workloads looks at their rows alone, and at the files that did not load."""
        assert self.run
        ran = {workload for workload, _ in self.run.changes}
        rows = sorted(
            row
            for workload, own in self.rows_by_workload.items()
            if scope == "files" or workload in ran or self.cases[own[0]].unloaded
            for row in own
        )
        obsolete = obsolete_after([self.cases[row] for row in rows if self.runs[row] is self.run], scope)
        if gone := {row for row in rows if self.runs[row] is not self.run and obsolete(self.cases[row])}:
            kept = [
                each for row, each in enumerate(zip(self.cases, self.runs, strict=True)) if row not in gone
            ]
            self._clear()
            self.devices = {key: device for key, device in self.devices.items() if device}
            for _, run in kept:
                run.counts.clear()
                run.changes.clear()
            for case, run in kept:
                self._store(case, run)

    def _store(self, case: CaseResult, run: BoardRun) -> int:
        row, group = self._rows.setdefault(case.key, len(self.cases)), group_of(case)
        if row == len(self.cases):
            self.cases.append(case)
            self.runs.append(run)
            self.rows_by_workload[group[0]].append(row)
        else:
            self._count(row, -1)
            if not self.runs[row].counts.total():
                del self._distinct_runs[id(self.runs[row])]
            self.cases[row], self.runs[row] = case, run
        self._distinct_runs[id(run)] = run
        change = change_of(self.earlier.get(case.key), case) if self.previous is not None else ""
        self.index.put(row, case, change)
        self._count(row, 1)
        self.revision += 1
        self.unexplained[group[0]] = None
        # Until the cases have been compared, this one stands for them, so a cause never belies its verdict.
        cause = self.causes.get(group)
        if cause is None or cause.example.failed != bool(self.tally(group).failed):
            self.causes[group] = cause_of(case)
        return row

    def _count(self, row: int, step: int) -> None:
        """This reads the row's labels, as its case may since have been amended in place."""
        labels, run = self.index.labels_of(row), self.runs[row]
        workload, device = group = labels.group
        self.devices.setdefault(device, None)
        self.cells[workload][device].add(labels.status, labels.kinds, step)
        self._standings.pop(group, None)
        self.counts[labels.status] += step
        run.counts[labels.status] += step
        run.changes[group][labels.change] += step
