"""All of a session's cards, judged."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from gpuwatch.cards.agreement import check_agreement
from gpuwatch.cards.card import Card, by_card
from gpuwatch.cards.health import check_health
from gpuwatch.cards.peers import peer_results
from gpuwatch.cards.presence import check_all_tested, count_cards, missing_cards
from gpuwatch.cards.run import Run
from gpuwatch.model.devices import DeviceInfo, Reading

# A probe that only warns keeps its findings as the lines of a note.
_LOST_DEVICE = re.compile(r"^(crash|timeout|device)\b", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Fleet:
    nodes: Mapping[str, Sequence[Card]] = field(default_factory=dict)  # By host, in the order of their names.
    named: Sequence[Card] = ()  # Those with findings, worst first.

    @property
    def cards(self) -> list[Card]:
        return [card for cards in self.nodes.values() for card in cards if not card.missing]

    @property
    def sizes(self) -> list[int]:
        """How many cards each node has."""
        return [count_cards([card for card in cards if not card.missing]) for cards in self.nodes.values()]

    @property
    def failed(self) -> bool:
        return any(card.findings[0].severity == "fail" for card in self.named)


def expected_cards(run: Run) -> dict[str, int]:
    """Return every host, with the number of cards that it must have."""
    given = run.options.get("expect_gpus")
    # A file that did not load may be the result of a machine that only directs the others.
    names = {case.host for case in run.cases if not case.unloaded} | {each.host for each in run.devices}
    expected = dict.fromkeys(names, given if isinstance(given, int) else 0)
    return expected | {host.name: host.expect_gpus for host in run.hosts}


def judge_cards(run: Run) -> Fleet:
    if not (run.hosts or run.options.get("expect_gpus") or any(each.is_hardware for each in run.devices)):
        return Fleet()
    expected = expected_cards(run)
    devices: defaultdict[str, list[DeviceInfo]] = defaultdict(list)
    for device in run.devices:
        devices[device.host].append(device)
    nodes = {
        host: [Card(host, own) for own in by_card(devices[host])] for host in sorted(expected, key=_by_number)
    }
    cards = [card for own in nodes.values() for card in own]
    _check_each(cards, run)
    _compare(cards, run)
    if run.complete:
        for host, own in nodes.items():
            check_all_tested(own, expected[host])
    for card in list(missing_cards(nodes, expected)):
        nodes[card.host].append(card)
    named = [card for own in nodes.values() for card in own if card.findings]
    for card in named:
        card.findings.sort(key=lambda finding: (finding.problem, -finding.size, finding.message))
    named.sort(key=lambda card: (card.findings[0].problem, -len(card.findings), -card.findings[0].size))
    return Fleet(nodes, named)


def _check_each(cards: Sequence[Card], run: Run) -> None:
    places = {(card.host, device.id): card for card in cards for device in card.devices}
    crashed = set()
    for case in run.cases:
        if card := places.get((case.host, case.device)):
            if case.status != "pass":
                card.failed += case.failed
                card.not_run += case.not_run
                card.skipped += case.state == "skip"
                continue
            card.passed += 1
            if case.probe and any(_LOST_DEVICE.search(note.message) for note in case.notes):
                crashed.add(card)
    readings: defaultdict[Card | None, list[Reading]] = defaultdict(list)
    for reading in sorted(run.telemetry, key=attrgetter("time")):
        for card in {places.get((reading.host, device)) for device in reading.devices}:
            readings[card].append(reading)
    for card in cards:
        check_health(card, readings[card], kernel_failed=bool(card.failed) or card in crashed)


def _compare(cards: Sequence[Card], run: Run) -> None:
    if len(cards) < 2:
        return
    # Most sessions open without NumPy.
    from gpuwatch.cards.bandwidth import check_bandwidth
    from gpuwatch.cards.speed import check_speed

    groups = peer_results(cards, run)
    compared = {"outputs against peers": check_agreement(groups), "speed against peers": check_speed(groups)}
    check_bandwidth(groups)
    for card in cards:
        card.unchecked += (what for what, done in compared.items() if card not in done)


def _by_number(host: str) -> list[tuple[int, str]]:
    """Put node9 before node10."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", host)]
