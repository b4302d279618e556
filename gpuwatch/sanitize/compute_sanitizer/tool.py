"""One of compute-sanitizer's tools, around a process that serves case after case.

Starting one takes seconds, and its reports come when they come. So after a launch a canary runs, which
has a defect for this tool to find: its report ends those of the launch, and proves that the tool is watching.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpuwatch.devices.contract import Program, Span
from gpuwatch.devices.cuda import open_device
from gpuwatch.devices.errors import DeviceError
from gpuwatch.model.devices import DeviceInfo
from gpuwatch.sanitize.compute_sanitizer.installation import Installation
from gpuwatch.sanitize.compute_sanitizer.reports import CANARY, count_reports, has_reports
from gpuwatch.sanitize.route import NotChecked
from gpuwatch.sanitize.tools.device import ToolDevice, ToolLost
from gpuwatch.sanitize.tools.launches import Helpers
from gpuwatch.workloads.kernel import Source

_MOST_REPORTS = 20_000  # In the life of a process. A race has one for each byte and pair of threads.
_CANARY_SECONDS = 10.0
_CANARY_CHARACTERS = 4096
_CANARY_THREADS = 64
_MOST_CANARY_BLOCKS = 64
_OPTIONS = {
    "memcheck": ["--padding", "4096"],
    "synccheck": [],
    "racecheck": ["--racecheck-report", "hazard"],
    "initcheck": ["--check-api-memory-access", "no"],
}
TOOLS = tuple(_OPTIONS)


def with_lines(source: Source) -> Source:
    return replace(source, options=(*source.options, "-lineinfo"))


class Tool(ToolDevice):
    def __init__(self, tool: str, installation: Installation, info: DeviceInfo) -> None:
        launcher = [installation.path, "--tool", tool, *_OPTIONS[tool], "--print-limit", str(_MOST_REPORTS)]
        launcher += ["--report-api-errors", "no", "--show-backtrace", "device"]
        launcher += ["--destroy-on-device-error", "kernel"]
        if tool == "initcheck" and installation.sees_unwritten_shared:
            launcher += ["--initcheck-address-space", "all"]
        super().__init__(f"compute-sanitizer's {tool}", info, partial(open_device, info), launcher)
        self.helpers = Helpers(self, Path(__file__).with_name("helpers.cu"))
        self._canary = f"{CANARY}_{tool}"
        self._canaries = self._reports = 0
        self._word: Span | None = None

    @property
    def worn(self) -> bool:
        """It has too few reports left for another case."""
        return self._reports > _MOST_REPORTS // 2

    @property
    def has_reported(self) -> bool:
        """Whether a report has come since the last canary. One may still be on its way."""
        return has_reports(self._output)

    def compile(self, source: Source) -> Program:
        return super().compile(with_lines(source))

    def watch(self, launch: Callable[[], object]) -> tuple[str, Exception | None]:
        """Make a launch. Return what the tool said of it, and why that may not be all."""
        trouble: Exception | None = None
        try:
            launch()
            self.await_reports()
        except (ToolLost, DeviceError) as error:
            trouble = error
            self.finish()
        output = self.take_output()
        if self._reports >= _MOST_REPORTS:
            trouble = NotChecked(f"{self.name} stopped after {_MOST_REPORTS:,} harmless reports")
        return output, trouble

    def take_output(self) -> str:
        output = super().take_output()
        self._reports += count_reports(output)
        return output

    def await_reports(self) -> None:
        """The number of its last block tells this canary's report from an earlier one's."""
        last, self._canaries = self._canaries % _MOST_CANARY_BLOCKS, self._canaries + 1
        self._word = self._word or Span(self.allocate(4), 0, 4)
        self.submit([self.helpers.launch(self._canary, self._word, groups=last + 1, threads=_CANARY_THREADS)])
        block = rf"in block \({last}, ?0, ?0\)"
        report = re.compile(rf"{self._canary}.*\n=+ +by thread .*{block}.*\n|{block}.*\n.*{self._canary}.*\n")
        room = _MOST_REPORTS - self._reports
        self.wait_until(
            lambda output: report.search(output[-_CANARY_CHARACTERS:]) or count_reports(output) >= room,
            _CANARY_SECONDS,
        )
