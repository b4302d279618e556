"""Whether each host has as many cards as it should."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gpuwatch.cards.card import Card, CardFinding, Problem
from gpuwatch.text import count_of


def count_cards(cards: Sequence[Card]) -> int:
    """Neither a device that could not be matched nor a built-in GPU may make up for a missing card."""
    cards = _counted(cards)
    listed = Counter(api for card in cards for api in {(each.api, each.native_api) for each in card.devices})
    return max([sum(bool(card.pci) for card in cards), *listed.values()])


def _counted(cards: Sequence[Card]) -> Sequence[Card]:
    return [card for card in cards if all(each.kind != "integrated" for each in card.devices)] or cards


def check_all_tested(cards: Sequence[Card], expected: int) -> None:
    """A card whose cases were all skipped is there, but must not be accepted."""
    cards = _counted(cards)
    idle = [card for card in cards if card.skipped and not (card.passed or card.failed or card.not_run)]
    if idle and count_cards([card for card in cards if card not in idle]) < expected:
        for card in idle:
            card.findings.append(CardFinding(Problem.MISSING, "It is expected, but skipped every case."))


def missing_cards(nodes: Mapping[str, Sequence[Card]], expected: Mapping[str, int]) -> Iterator[Card]:
    found = {host: count_cards(cards) for host, cards in nodes.items()}
    slots = {host: frozenset(filter(None, (card.pci for card in cards))) for host, cards in nodes.items()}
    layouts = Counter(slots[host] for host in nodes if found[host] == expected[host]).most_common()
    for host in nodes:
        if (lacking := expected[host] - found[host]) > 0:
            verb = "is" if lacking == 1 else "are"
            message = (
                f"{count_of(lacking, 'card')} {verb} missing: {found[host]} of {expected[host]} took part."
            )
            own = slots[host]
            for layout, _ in layouts:
                if own and own < layout and len(layout - own) == lacking:
                    message += f" Other nodes also have PCI {', '.join(sorted(layout - own))}."
                    break
            yield Card(host, [], [CardFinding(Problem.MISSING, message, lacking)], missing=lacking)
