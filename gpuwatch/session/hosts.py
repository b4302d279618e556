"""Keeping the machines of a merge apart, each with what it ran and how many cards it must have."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import chain, count
from operator import attrgetter

from gpuwatch.cards.card import Card, by_card
from gpuwatch.cards.fleet import expected_cards
from gpuwatch.cards.peers import COMPILERS, SEVERAL
from gpuwatch.cards.presence import count_cards
from gpuwatch.model.devices import DeviceInfo, Host
from gpuwatch.session.session import Session

_identity = attrgetter("api", "name", "kind", "driver", "uuid", "pci")


@dataclass(slots=True)
class _Machine:
    devices: dict[str, DeviceInfo] = field(default_factory=dict)
    expect_gpus: int = 0
    sources: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    short: bool = False  # A report of it has fewer cards than that report asked for.

    @property
    def cards(self) -> int:
        return count_cards([Card("", own) for own in by_card(self.devices.values())])

    @property
    def has_cards(self) -> bool:
        return any(device.is_hardware for device in self.devices.values())

    def could_be(self, other: "_Machine") -> bool:
        """Containers share host names, and a scheduler shows every job its own card as number 0."""
        # A namesake's cards must not make up for a node that has lost all of its own.
        if self.has_cards != other.has_cards and (other if self.has_cards else self).expect_gpus:
            return False
        # Nor must those of another run, for a card that was missing in this one.
        if (self.short or other.short) and self.devices.keys() != other.devices.keys():
            return False
        shared = self.devices.keys() & other.devices.keys()
        return all(_identity(self.devices[name]) == _identity(other.devices[name]) for name in shared)

    def absorb(self, other: "_Machine") -> None:
        self.expect_gpus = max(self.expect_gpus, other.expect_gpus)
        self.short |= other.short
        for own, given in ((self.sources, other.sources), (self.versions, other.versions)):
            for name, value in given.items():
                if value and own.setdefault(name, value) != value:
                    own[name] = SEVERAL


class Hosts:
    def __init__(self, expect_gpus: int | None) -> None:
        self._expect_gpus = expect_gpus
        self._machines: dict[str, _Machine] = {}

    def admit(self, session: Session, warnings: list[str]) -> dict[str, str]:
        """Take in a session's hosts, and return the names under which they went in."""
        aliases: dict[str, str] = {}
        for host, new in self._machines_of(session).items():
            stem, taken = re.sub(r"#\d+$", "", host), set(aliases.values())
            aliases[host] = alias = next(
                name
                for name in chain([host], (f"{stem}#{number}" for number in count(2)))
                if name not in taken and self._machines.get(name, new).could_be(new)
            )
            if alias != host:
                warnings.append(
                    f"Host {host} appears again with another card or driver; that one is {alias}."
                )
            machine = self._machines.setdefault(alias, _Machine())
            machine.absorb(new)
            for device in new.devices.values():
                machine.devices.setdefault(device.id, replace(device, host=alias))
        return aliases

    def record_in(self, merged: Session) -> None:
        machines = self._machines
        merged.devices = [device for machine in machines.values() for device in machine.devices.values()]
        numbers = {machine.expect_gpus for machine in machines.values()}
        if len(numbers) == 1 and any(numbers):
            merged.options["expect_gpus"] = max(numbers)
        sources = _disputed([machine.sources for machine in machines.values()])
        versions = _disputed([machine.versions for machine in machines.values()])
        merged.hosts = [
            Host(
                name,
                machine.expect_gpus,
                {path: machine.sources.get(path, "") for path in sources},
                {library: machine.versions.get(library, "") for library in versions},
            )
            for name, machine in machines.items()
            if sources or versions or len(numbers) > 1 or (machine.expect_gpus and not machine.devices)
        ]

    def _machines_of(self, session: Session) -> dict[str, _Machine]:
        expected, recorded = expected_cards(session), {host.name: host for host in session.hosts}
        if not expected:  # It never got as far as a device.
            expected = {reading.host: 0 for reading in session.telemetry}
        versions = {name: session.versions[name] for name in COMPILERS if name in session.versions}
        machines = {}
        for name in dict.fromkeys([*(device.host for device in session.devices), *sorted(expected)]):
            own = recorded.get(name, Host(name))
            number = self._expect_gpus or expected[name]
            machines[name] = _Machine({}, number, session.sources | own.sources, versions | own.versions)
        for device in session.devices:
            machines[device.host].devices.setdefault(device.id, device)
        for name, machine in machines.items():
            machine.short = machine.cards < min(expected[name], machine.expect_gpus)
        return machines


def _disputed(tables: list[dict[str, str]]) -> list[str]:
    values: defaultdict[str, set[str]] = defaultdict(set)
    for name, value in chain.from_iterable(table.items() for table in tables):
        values[name].add(value)
    return sorted(name for name, seen in values.items() if len(seen) > 1 or SEVERAL in seen)
