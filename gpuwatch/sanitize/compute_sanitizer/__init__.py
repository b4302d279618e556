"""The route for CUDA: compute-sanitizer's four tools, each around a process of its own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

from gpuwatch.devices.errors import DeviceError
from gpuwatch.model.devices import DeviceInfo
from gpuwatch.sanitize.compute_sanitizer.installation import INSTALL, Installation, installations
from gpuwatch.sanitize.compute_sanitizer.junk import is_dropped
from gpuwatch.sanitize.compute_sanitizer.reports import Reports, first_reads, read_reports
from gpuwatch.sanitize.compute_sanitizer.tool import TOOLS, Tool, with_lines
from gpuwatch.sanitize.defects import Defect
from gpuwatch.sanitize.route import Checked, KernelLaunch, NotChecked, Replay
from gpuwatch.sanitize.tools.c_text import KernelText
from gpuwatch.sanitize.tools.idioms import Idioms
from gpuwatch.sanitize.tools.launches import in_buffer

_UNSEEN = (
    "compute-sanitizer does not look for races on buffers or with atomics, nor for unwritten private "
    "variables"
)


class _Tools:
    """A worker's four processes, kept from one case to the next."""

    def __init__(self) -> None:
        self._running: dict[str, Tool] = {}
        self._refusal = f"compute-sanitizer is not installed; get it with the CUDA toolkit, or `{INSTALL}`"
        self._broken: set[Installation] = set()
        self._proven: Installation | None = None

    def ready(self, info: DeviceInfo) -> tuple[Installation, dict[str, Tool]]:
        """Use the newest installation that works with this driver."""
        for installation in installations():
            if installation not in self._broken:
                try:
                    self._start(installation, info)
                except (NotChecked, DeviceError) as error:
                    self._refusal = f"{error}. NVIDIA's latest comes with `{INSTALL}`"
                    self._broken.add(installation)
                    while self._running:
                        self._running.popitem()[1].close()
                else:
                    return installation, self._running
        raise NotChecked(self._refusal)

    def _start(self, installation: Installation, info: DeviceInfo) -> None:
        for name in TOOLS:  # They start side by side.
            if (tool := self._running.get(name)) is None or not tool.alive or tool.worn:
                if tool:
                    tool.close()
                self._running[name] = Tool(name, installation, info)
        if self._proven != installation:
            self._running[TOOLS[0]].await_reports()
            self._proven = installation


running_tools = _Tools()


def check(replay: Replay) -> Checked:
    """memcheck comes first, and a tool that finds something is the last: one defect brings on others."""
    installation, tools = running_tools.ready(replay.device.info)
    for dispatch in replay.recording.dispatches:
        replay.compile(with_lines(dispatch.sources["cuda"]))  # Once, into the cache that the tools share.
    checked = Checked()
    for name, tool in tools.items():
        tool.seconds = replay.seconds
        defects = _watch(replay.on(tool), tool)
        if name == "initcheck" and defects and tool.alive:
            shared = any(defect.space == "shared" for defect in defects)
            if is_dropped(replay, tools["memcheck"], shared=shared):
                defects = [replace(defect, note=True) for defect in defects]
        checked.defects += defects
        if not all(defect.note for defect in defects):
            return checked
    older = f", nor before 2025.4 for unwritten shared memory (`{INSTALL}`)"
    checked.unchecked.append(f"{_UNSEEN}{'' if installation.sees_unwritten_shared else older}.")
    return checked


def _watch(replay: Replay, tool: Tool) -> list[Defect]:
    defects: list[Defect] = []
    for launch, output, trouble in _watched(replay, tool):
        text = KernelText(launch.source)
        reports = read_reports(output, text)
        defects += _named(reports, text, launch, tool)
        # An unwritten read may yet prove harmless, so it does not excuse the later launches.
        if any(not defect.note and defect.kind != "uninitialized" for defect in defects):
            break
        if trouble or reports.others:
            tool.close()
            if not all(defect.note for defect in defects):
                break
            said = f'{tool.name} says "{reports.others[0]}"' if reports.others else str(trouble)
            raise NotChecked(said)
    return defects


def _watched(replay: Replay, tool: Tool) -> Iterator[tuple[KernelLaunch, str, Exception | None]]:
    """A canary takes far longer than a launch, so a kernel's repeats on the same buffers share one."""

    def submit(first: KernelLaunch, repeats: Iterator[KernelLaunch]) -> None:
        tool.submit([first.command])
        while not tool.has_reported and (repeat := next(repeats, None)):
            tool.submit([repeat.command])

    for _, repeats in groupby(replay.launches(), lambda each: (each.command.program, each.command.buffers)):
        left = iter(repeats)
        while first := next(left, None):
            yield first, *tool.watch(partial(submit, first, left))


def _named(reports: Reports, text: KernelText, launch: KernelLaunch, tool: Tool) -> list[Defect]:
    in_buffers = tool.alive and any(defect.space == "global" for defect, _ in reports.defects)
    starts = tool.helpers.addresses(launch.command.buffers) if in_buffers else []
    idioms = Idioms(text, launch.command.program.entry.name)
    named = []
    for defect, address in reports.defects:
        if defect.space == "global" and address is not None and starts:
            defect = in_buffer(defect, address, launch, starts)
        elif defect.space == "shared":
            defect = replace(defect, variable=text.shared_on([each.location for each in defect.accesses]))
        named.append(idioms.excused(defect) if defect.kind == "race" else defect)
    return first_reads(named)
