"""Which files a case launched, so that a wrong result can name the one to look in."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path

from gpuwatch.judge.evidence import Evidence
from gpuwatch.model.findings import Finding
from gpuwatch.paths import portable
from gpuwatch.worker.staging import Stage
from gpuwatch.workloads.kernel_files import GENERATED
from gpuwatch.workloads.recording import Recording
from gpuwatch.workloads.torch_reference import as_written


def kernel_files(staged: Stage, api: str, findings: Sequence[Finding]) -> tuple[str, ...]:
    """The last launch to bind the first finding's buffer comes first, and then the others, latest first."""
    wrong = next((finding.buffer.partition("[")[0] for finding in findings if finding.buffer), None)
    launches = list(zip(staged.recording.dispatches, staged.launches, strict=True))[::-1]
    launches.sort(key=lambda pair: all(buffer.name != wrong for buffer in pair[1].buffers))
    sources = (dispatch.sources[api] for dispatch, _ in launches)
    paths = dict.fromkeys(path for source in sources for path in (source.path, *source.parts))
    return tuple(_named(path, Path.cwd()) for path in paths if path.name != GENERATED)


def called_files(
    recording: Recording, evidence: Evidence | None, rested_on: Collection[str]
) -> tuple[str, ...]:
    """Of the user's modules, those of the Triton kernels that ran, latest first, and of the called functions.

    If none is known, as when a lambda calls an extension, any module beside the workload's file may be it.
    """
    if not recording.calls:
        return ()
    launched = [*reversed(evidence.runs[0].log.kernel_files)] if evidence else []
    codes = (getattr(as_written(call.function), "__code__", None) for call in recording.calls)
    paths = map(Path, [*launched, *(code.co_filename for code in codes if code)])
    known = dict.fromkeys(name for path in paths if (name := _named(path, Path.cwd())) in rested_on)
    own = recording.case.workload.file
    others = [name for name in rested_on if name.endswith(".py") and name != own]
    return tuple([name for name in known if name != own] or ([] if launched and known else others))


@lru_cache(256)
def _named(path: Path, folder: Path) -> str:
    return portable(path)
