"""What a node tells the head."""

from collections import Counter
from dataclasses import dataclass, field

from gpuwatch.engine.events import Notice
from gpuwatch.engine.options import RunOptions
from gpuwatch.engine.planning.collector import Catalog
from gpuwatch.engine.planning.plan import planned_cases
from gpuwatch.model.devices import DeviceInfo, Reading, Unavailable
from gpuwatch.model.results import CaseResult
from gpuwatch.session.session import Session


@dataclass(frozen=True, slots=True)
class NodePlan:
    """As much of a node's `Plan` as the head needs."""

    options: RunOptions
    devices: list[DeviceInfo]
    unavailable: list[Unavailable]
    jobs: bytes  # Pickled, so that the head reads those of alike nodes once.
    known: list[CaseResult] = field(default_factory=list)
    owed: list[CaseResult] = field(default_factory=list)
    absent: dict[str, str] = field(default_factory=dict)
    digest: str = ""
    notices: list[Notice] = field(default_factory=list)
    lacking: set[str] = field(default_factory=set)  # Files that were looked for in vain.
    declared: Counter[str] = field(default_factory=Counter)  # See `count_declared`.


def count_declared(catalog: Catalog, options: RunOptions) -> Counter[str]:
    """Count each workload's cases, without those that depend on what a machine can record."""
    return Counter(
        case.workload.target
        for case in planned_cases(catalog.workloads, options, None)
        if not (case.probe or case.sanitize) and case.layout in ("", *options.layouts)
    )


@dataclass(slots=True)
class Batch:
    """What has happened on a node since the head last asked."""

    results: list[tuple[bytes, ...]] = field(
        default_factory=list
    )  # See `wire`. One may replace an earlier one.
    replanned: int = 0  # By how much the node's count of planned cases has changed.
    readings: list[Reading] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    arrays: dict[str, bytes] = field(default_factory=dict)  # For --save-failures, by path.
    session: Session | None = None  # Without cases and telemetry, whenever the rest has changed.
    # The last batch of a run sets these.
    last: bool = False
    error: str = ""
    lacking: set[str] = field(default_factory=set)
