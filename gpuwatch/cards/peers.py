"""Which results can be held against each other: one model, one driver, and the same sources."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from gpuwatch.cards.card import Card, count_distinct
from gpuwatch.cards.run import Run
from gpuwatch.model.results import BUILT_IN, CaseResult

# In place of a source's digest, or of a version, where merged parts disagree.
SEVERAL = "several versions"
FEWEST_PEERS = 3  # Of two cards that differ, neither is the odd one.
# They draw the inputs, or compile the kernels. A torch device's driver names torch's and Triton's versions.
COMPILERS = ("numpy", "wgpu", "nvidia-cuda-nvrtc")
_BEFORE_ANY_LAUNCH = ("compile", "interface", "limit", "workload")

WorkloadKey = tuple[str, str]
# The results of cards that are peers: by workload, by the case's id, and by card.
Results = dict[WorkloadKey, dict[str, dict[Card, CaseResult]]]


class Software:
    """Tells apart the hosts that ran different versions of something."""

    def __init__(self, run: Run) -> None:
        self._workload_files = {case.source for case in run.cases}
        self._own = {host.name: host.sources | host.versions for host in run.hosts}
        # Where it is not on record who ran which, a host's cards have only each other.
        mixed = [name for name in COMPILERS if " / " in run.versions.get(name, "")]
        mixed += (path for path, digest in run.sources.items() if digest == SEVERAL)
        self._unknown = dict.fromkeys(mixed, SEVERAL)
        values = Counter(entry for own in self._own.values() for entry in own.items() if entry[1])
        self._usual = dict(sorted(values, key=lambda entry: (values[entry], entry)))

    def variant(self, host: str, source: str) -> Hashable:
        """Return what is unusual about a host, among all that the workloads of a source may rest on."""
        return frozenset(
            (name, host if value == SEVERAL else value)
            for name, value in (self._unknown | self._own.get(host, {})).items()
            if value and (value == SEVERAL or value != self._usual[name]) and self._bears_on(name, source)
        )

    def _bears_on(self, name: str, source: str) -> bool:
        if name.startswith("gpuwatch:"):
            return source == BUILT_IN
        return source != BUILT_IN or name not in self._workload_files


def peer_results(cards: Iterable[Card], run: Run) -> list[Results]:
    """Sort the results of the cards that have enough peers."""
    models: defaultdict[Hashable, list[tuple[Card, str]]] = defaultdict(list)
    for card in cards:
        for each in card.devices:
            models[each.api, each.native_api, each.name, each.driver].append((card, each.id))
    places = {
        (card.host, device): (number, card)
        for number, members in enumerate(models.values())
        if count_distinct(card for card, _ in members) >= FEWEST_PEERS
        for card, device in members
    }
    groups: defaultdict[Hashable, Results] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    variants: dict[tuple[str, str], Hashable] = {}
    software = Software(run)
    for case in run.cases if places else ():
        place = places.get((case.host, case.device))
        if place and _tells_of_the_card(case):
            if (origin := (case.host, case.source)) not in variants:
                variants[origin] = software.variant(*origin)
            groups[place[0], variants[origin]][case.source, case.workload][case.id][place[1]] = case
    return list(groups.values())


def _tells_of_the_card(case: CaseResult) -> bool:
    """A probe may rest on undefined behaviour, and a compiler that is missing is the host's fault."""
    if case.status == "error" and all(finding.kind in _BEFORE_ANY_LAUNCH for finding in case.findings):
        return False
    return case.status != "skip" and not (case.probe or case.sanitize)
