"""A sanitized case: its API's route looks for defects, and they alone give it its status."""

from contextlib import AbstractContextManager, suppress

from gpuwatch.devices.contract import Device, Program
from gpuwatch.devices.errors import DeviceError, Failure
from gpuwatch.model.findings import Finding
from gpuwatch.model.results import CaseResult
from gpuwatch.paths import without_local_paths
from gpuwatch.reflect.problems import CompileError, InterfaceError
from gpuwatch.sanitize.defects import as_findings
from gpuwatch.sanitize.route import KernelLaunch, NotChecked, require_small, route
from gpuwatch.worker.gathering import OWN_WORK_SECONDS
from gpuwatch.worker.heartbeat import Heartbeat
from gpuwatch.worker.resources import Programs
from gpuwatch.worker.results import not_sanitized
from gpuwatch.worker.sanitizing.calls import check_calls
from gpuwatch.worker.sanitizing.replay import ExactReplay
from gpuwatch.worker.staging import Stage
from gpuwatch.workloads.kernel import Source

_SLOWDOWN = 6  # A sanitized launch may take this many timeouts.
_LEAST_SECONDS = 30.0
_MOST_BYTES = 64 << 20


def sanitize(
    result: CaseResult,
    staged: Stage,
    device: Device,
    heartbeat: Heartbeat,
    programs: Programs,
    timeout: float,
) -> tuple[bool, float]:
    """Fill in the result. Return whether the device is now beyond use, and the replay's cost."""
    seconds = max(_LEAST_SECONDS, _SLOWDOWN * timeout)

    def compile(source: Source) -> Program:
        with heartbeat.during(f"compiling {source.path.name}", OWN_WORK_SECONDS, ("", None)):
            build = programs.build(source)
        if build.error:
            raise build.error.with_traceback(None)
        assert build.program is not None
        return build.program

    def watched(launch: KernelLaunch) -> AbstractContextManager[None]:
        return heartbeat.during(f"sanitizing {launch.source.path.name}", seconds, ("", None))

    replay = ExactReplay(device, staged, seconds, compile, watched)
    heartbeat.announce("sanitizing", OWN_WORK_SECONDS)
    try:
        require_small(replay, _MOST_BYTES)
        if staged.recording.calls:
            checked = check_calls(staged, device.info, heartbeat, seconds)
        else:
            checked = route(device.info.api).check(replay)
    except (NotChecked, CompileError, InterfaceError, DeviceError) as error:
        own = isinstance(error, NotChecked)
        not_sanitized(result, str(error) if own else f"the instrumented kernel cannot run here ({error})")
        lost = isinstance(error, DeviceError) and error.failure in (Failure.DEVICE_LOST, Failure.TIMEOUT)
        return lost, replay.cost
    finally:
        with suppress(NotChecked, DeviceError):
            replay.close()
    result.findings, notes = as_findings(checked.defects)
    if images := [f"'{each.name}'" for each in staged.frames if each.image]:
        checked.unchecked.append(
            f"Races, unwritten reads and coordinates out of range in images: {', '.join(images)}."
        )
    gaps = dict.fromkeys(map(without_local_paths, checked.unchecked))
    result.notes += [*notes, *checked.notes, *(Finding("not_checked", gap) for gap in gaps)]
    result.status = "fail" if result.findings else "pass"
    return False, replay.cost
