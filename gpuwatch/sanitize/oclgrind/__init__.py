"""The route for OpenCL: the case runs in Oclgrind, whichever device it was recorded for."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from gpuwatch.devices.errors import DeviceError, Failure
from gpuwatch.reflect.problems import CompileError, InterfaceError
from gpuwatch.sanitize.defects import Access, Defect
from gpuwatch.sanitize.oclgrind.accesses import MARKED_BARRIER, Reader
from gpuwatch.sanitize.oclgrind.junk import ignores_junk, is_dropped
from gpuwatch.sanitize.oclgrind.reports import CUT_SHORT, Report, read_reports
from gpuwatch.sanitize.oclgrind.simulator import Check, Simulator, library
from gpuwatch.sanitize.oclgrind.unwritten import may_be_dropped, unwritten_uses
from gpuwatch.sanitize.route import Checked, KernelLaunch, NotChecked, Replay, require_small
from gpuwatch.sanitize.tools.c_text import KernelText
from gpuwatch.sanitize.tools.device import ToolHung, ToolLost
from gpuwatch.sanitize.tools.junk import judged_names
from gpuwatch.sanitize.tools.launches import in_buffer, parameter_names

_Read = Callable[[Iterator[Report], KernelLaunch, Callable[[Defect, int], Defect]], list[Defect]]

_MOST_BYTES = 4 << 20  # Oclgrind keeps a record of some fifty bytes for each of them.

_running: dict[Check, Simulator] = {}  # A worker's processes, kept from one case to the next.


def check(replay: Replay) -> Checked:
    require_small(replay, _MOST_BYTES)
    races, writes = _simulator("DATA_RACES", replay), _simulator("UNINITIALIZED", replay)
    with ThreadPoolExecutor(1) as pool:
        unwritten = pool.submit(_unwritten, replay, writes)
        defects = _play(replay, races, _read_accesses)
        # A race or a stray read also yields unwritten values, which are no second defect.
        if _fails(defects):
            return Checked(_with_barriers(replay, defects))
    try:
        return Checked(defects + unwritten.result())
    except ToolHung:
        raise
    except NotChecked as error:
        return _by_results(replay, defects, error)


def _by_results(replay: Replay, defects: list[Defect], error: NotChecked) -> Checked:
    """Following unwritten values fails on some kernels, as on any that joins vectors into a longer one."""
    if ignores_junk(replay, _simulator(None, replay)):
        return Checked(defects, [f"Unwritten private variables were not looked for: {error}."])
    place = KernelText(replay.recording.dispatches[0].sources["opencl"]).somewhere
    detail = f"The results change with what unwritten memory holds. The line is unknown, since {error}."
    return Checked([*defects, Defect("uninitialized", (Access("use", place),), detail=detail)])


def _unwritten(replay: Replay, writes: Simulator) -> list[Defect]:
    if any(buffer.image for buffer in replay.recording.on_device):
        raise NotChecked("Oclgrind takes every image for unwritten")
    defects = _play(replay, writes, partial(_read_unwritten, replay))
    if _fails(defects) and not _certain(defects) and is_dropped(replay, _simulator("UNINITIALIZED", replay)):
        return [replace(defect, note=True, detail="No result depends on it.") for defect in defects]
    return defects


def _simulator(check: Check, replay: Replay) -> Simulator:
    known = _running.get(check)
    if known and (known.worn or known.info != replay.device.info):
        known.close()
    if not (known and known.alive):
        _running[check] = Simulator(check, replay.device.info)
    _running[check].seconds = replay.seconds
    return _running[check]


def _fails(defects: list[Defect]) -> bool:
    return not all(defect.note for defect in defects)


def _certain(defects: list[Defect]) -> bool:
    return not all(defect.note or may_be_dropped(defect) for defect in defects)


def _play(replay: Replay, simulator: Simulator, read: _Read, *, marked: bool = False) -> list[Defect]:
    """Stop at the first launch that has a defect, since the later ones work on its results."""
    defects: list[Defect] = []
    try:
        for launch in replay.on(simulator).launches():
            if marked:
                program = simulator.compile(
                    replace(launch.source, defines=(*launch.source.defines, MARKED_BARRIER))
                )
                launch = replace(launch, command=replace(launch.command, program=program))
            simulator.take_output()
            trouble: NotChecked | None = None
            try:
                simulator.submit([launch.command])
            except ToolLost as lost:
                trouble = lost
            output = simulator.take_output()
            defects += read(read_reports(output), launch, _locator(simulator, launch))
            if CUT_SHORT in output:
                trouble = NotChecked("Oclgrind stopped after thousands of harmless reports; lower --size")
            if _certain(defects) or (trouble and _fails(defects)):
                break
            if trouble:
                raise trouble
    except (CompileError, InterfaceError, DeviceError) as error:
        if isinstance(error, DeviceError) and error.failure == Failure.NO_DEVICE:
            simulator.close()
            raise NotChecked(f"the OpenCL loader does not load {library()}; install Oclgrind again") from None
        remedy = "it has no half precision, subgroups or vendor's extensions, so give it a variant without"
        raise NotChecked(f"Oclgrind cannot run the kernel ({error}); {remedy}") from None
    return defects


def _locator(simulator: Simulator, launch: KernelLaunch) -> Callable[[Defect, int], Defect]:
    starts = cache(lambda: simulator.helpers.addresses(launch.command.buffers))
    return lambda defect, address: in_buffer(defect, address, launch, starts()) if simulator.alive else defect


def _read_accesses(
    reports: Iterator[Report], launch: KernelLaunch, locate: Callable[[Defect, int], Defect]
) -> list[Defect]:
    return Reader(KernelText(launch.source), launch.command.program.entry.name, locate).defects(reports)


def _read_unwritten(
    replay: Replay, reports: Iterator[Report], launch: KernelLaunch, locate: Callable[[Defect, int], Defect]
) -> list[Defect]:
    unwritten = [
        name
        for buffer in launch.buffers
        if buffer.initial is None
        for name in parameter_names(launch, buffer)
    ]
    entry = launch.command.program.entry.name
    return unwritten_uses(reports, KernelText(launch.source), entry, locate, unwritten, judged_names(replay))


def _with_barriers(replay: Replay, defects: list[Defect]) -> list[Defect]:
    """Oclgrind does not say between which barriers a race lies, so run again with each of them marked."""
    races = [defect.accesses for defect in defects if defect.kind == "race" and not defect.note]
    if any(len(pair) == 2 and pair[0].thread.group == pair[1].thread.group for pair in races):
        with suppress(NotChecked):
            marked = _play(replay, _simulator("DATA_RACES", replay), _read_accesses, marked=True)
            placed = {each.accesses: each for each in reversed(marked)}
            return [placed.get(defect.accesses, defect) for defect in defects]
    return defects
