"""What judging cards needs of a session, which lies in a higher layer."""

from typing import Any, Protocol

from gpuwatch.model.devices import DeviceInfo, Host, Reading
from gpuwatch.model.results import CaseResult


class Run(Protocol):
    complete: bool
    options: dict[str, Any]
    versions: dict[str, str]
    sources: dict[str, str]
    devices: list[DeviceInfo]
    cases: list[CaseResult]
    telemetry: list[Reading]
    hosts: list[Host]
