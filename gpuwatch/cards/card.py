"""A card, and what was found about it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from gpuwatch.devices.telemetry.cards import match_cards
from gpuwatch.model.devices import DeviceInfo

# Worst first. `unresolved`: some of its cases failed or did not run, which need not be the card's fault.
CardState = Literal["missing", "fail", "warn", "unresolved", "untested", "unchecked", "pass"]


class Problem(IntEnum):
    """Worst first."""

    WRONG_RESULTS = 0
    ECC = 1
    XID = 2
    MISSING = 3
    SLOW = 4
    DOUBTFUL_RESULTS = 5
    THROTTLED = 6
    LINK = 7
    KERNEL_XID = 8


@dataclass(frozen=True, slots=True)
class CardFinding:
    problem: Problem
    message: str
    size: float = 0.0  # Orders the cards that have the same problem.

    @property
    def kind(self) -> str:
        among_peers = Problem.WRONG_RESULTS, Problem.SLOW, Problem.DOUBTFUL_RESULTS
        return "outlier" if self.problem in among_peers else "health"

    @property
    def severity(self) -> Literal["fail", "warn"]:
        return "fail" if self.problem <= Problem.MISSING else "warn"


@dataclass(eq=False, slots=True)
class Card:
    host: str
    devices: list[DeviceInfo]  # One for each API. With none, it stands for the cards that its host lacks.
    findings: list[CardFinding] = field(default_factory=list)  # Worst first.
    unchecked: list[str] = field(default_factory=list)  # What could not be checked.
    passed: int = 0
    failed: int = 0
    not_run: int = 0
    skipped: int = 0
    missing: int = 0
    identity: Hashable = field(init=False, repr=False)  # The same under each host name that lists the card.

    def __post_init__(self) -> None:
        unique = (each.uuid for each in self.devices if each.uuid and _has_unique_uuid(each))
        self.identity = next(unique, None) or object()

    @property
    def name(self) -> str:
        return self.devices[0].name if self.devices else ""

    @property
    def uuid(self) -> str | None:
        return next((device.uuid for device in self.devices if device.uuid), None)

    @property
    def pci(self) -> str | None:
        return next((device.pci for device in self.devices if device.pci), None)

    @property
    def is_nvidia(self) -> bool:
        return any("nvidia" in f"{each.vendor} {each.name} {each.driver}".lower() for each in self.devices)

    @property
    def state(self) -> CardState:
        if self.findings:
            return "missing" if self.missing else self.findings[0].severity
        if self.failed or self.not_run:
            return "unresolved"
        return "untested" if not self.passed else "unchecked" if self.unchecked else "pass"


def _has_unique_uuid(device: DeviceInfo) -> bool:
    """Drivers other than NVIDIA's own may make it from the model or the slot, which other machines share."""
    return device.api == "cuda" or device.native_api == "CUDA" or device.driver.startswith("NVIDIA")


def count_distinct(cards: Iterable[Card]) -> int:
    """Containers list one card under several host names, and it must not outvote its peers."""
    return len({card.identity for card in cards})


def by_card(devices: Iterable[DeviceInfo]) -> list[list[DeviceInfo]]:
    """Group one host's devices by the card that they are. CPU drivers are left out."""
    hardware = [device for device in devices if device.is_hardware]
    if any(device.uuid or device.pci for device in hardware):
        return [card.devices for card in match_cards(hardware, ())]
    cards: list[list[DeviceInfo]] = []
    for device in hardware:  # With nothing else to go by, every API is taken to list them in one order.
        free = (card for card in cards if all(each.api != device.api for each in card))
        if card := next((card for card in free if card[0].name == device.name), None):
            card.append(device)
        else:
            cards.append([device])
    return cards
