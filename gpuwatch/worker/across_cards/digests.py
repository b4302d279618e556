"""Digests of what a case was given and of what it gave, by which cards are held against each other."""

import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_128

from gpuwatch.dtypes import Array
from gpuwatch.judge.evidence import Evidence
from gpuwatch.judge.poison import as_bytes
from gpuwatch.judge.uninitialized import judged_elements
from gpuwatch.model.results import Digests
from gpuwatch.worker.staging import Stage
from gpuwatch.workloads.buffers import Buffer
from gpuwatch.workloads.errors import SourceLine
from gpuwatch.workloads.recording import Dispatch, HostWrite, Recording, Snapshot

_PLAIN = frozenset({int, float, str, bool, bytes, type(None)})
_SEQUENCES = tuple, list


def digest_of_arrays(arrays: Sequence[Array]) -> str:
    digest = xxh3_128()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(as_bytes(np.ascontiguousarray(array)).data)
    return digest.hexdigest()


def digest_of_recording(recording: Recording) -> str:
    """Of its buffers and steps. It is the same wherever the project lies."""
    known: dict[int, tuple[object, str]] = {}  # Each value is kept, so that its id stays its own.

    def text(value: object) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) in known:
            return known[id(value)][1]
        if isinstance(value, _SEQUENCES):
            return "" if isinstance(value, SourceLine) else joined(value)
        known[id(value)] = value, described(value)
        return known[id(value)][1]

    def joined(values: Iterable[object]) -> str:
        return f"({','.join([repr(each) if type(each) in _PLAIN else text(each) for each in values])})"

    def described(value: object) -> str:
        if isinstance(value, Buffer):
            return joined(
                [value.name, value.shape, value.dtype.str, value.offset, value.strides, value.initial]
            )
        kind: type = type(value)
        if names := _field_names(kind):
            return joined([kind.__name__, *(getattr(value, name) for name in names)])
        if isinstance(value, Mapping):
            return joined(value.items())
        if isinstance(value, np.ndarray | np.generic):
            return digest_of_arrays([np.asarray(value)])
        if isinstance(value, Path):
            return ""
        return re.sub(r" at 0x[0-9a-fA-F]+", "", getattr(value, "__qualname__", None) or repr(value))

    try:
        whole = text([*recording.buffers.values(), *recording.steps])
    except Exception:  # An argument of the user's holds itself, or has no repr. It then equals no other.
        return secrets.token_hex(16)
    return xxh3_128(whole.encode(errors="replace")).hexdigest()


@lru_cache
def _field_names(kind: type) -> tuple[str, ...]:
    """Those of one of gpuwatch's dataclasses, and none for any other type."""
    own = is_dataclass(kind) and kind.__module__.startswith("gpuwatch.")
    return tuple(each.name for each in fields(kind)) if own else ()


def digests_of(evidence: Evidence, stage: Stage, given: str) -> Digests:
    """`given` is the recording's digest."""
    files = {digest for launch in stage.launches for digest in launch.build.files.values()}
    atomics = any(launch.build.may_have_atomics for launch in stage.launches)
    recording, contents = evidence.recording, evidence.runs[0].contents
    outputs = [
        evidence.values(tensor, 0) for tensor in judged_elements(evidence) if tensor.buffer in contents
    ]
    # Nothing is known of the kernels behind any step that is not a launch.
    unseen = not all(isinstance(step, Dispatch | HostWrite | Snapshot) for step in recording.steps)
    return Digests(
        xxh3_64_hexdigest(f"{given}{sorted(files)}".encode()),
        digest_of_arrays(outputs)[:16],
        recording.case.workload.deterministic or not (atomics or unseen),
    )
