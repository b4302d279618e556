"""Calling a workload function to record a case."""

import ast
import copy
import inspect
import os
import random
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuwatch.circuits.model import Circuit
from gpuwatch.dtypes import TORCH_PREFIX, is_torch_dtype
from gpuwatch.model.devices import DeviceInfo
from gpuwatch.model.results import BUILT_IN
from gpuwatch.paths import located
from gpuwatch.workloads.case import Case
from gpuwatch.workloads.errors import Skipped, WorkloadError, as_workload_error, skip_reason
from gpuwatch.workloads.layouts.names import Layout
from gpuwatch.workloads.memory_budget import MemoryBudget
from gpuwatch.workloads.recording import Recording
from gpuwatch.workloads.workload import Workload


def record(
    workload: Workload,
    recording: Recording,
    device: DeviceInfo,
    max_memory: int | None = None,
    circuit: Circuit | None = None,
    kind: Callable[..., Case] = Case,
) -> None:
    """Fill in `recording`, or raise `WorkloadError` or `Skipped`."""
    spec = recording.case
    params = {name: _value(label, workload.values.get(name, {})) for name, label in spec.params.items()}
    if spec.workload.source != BUILT_IN:
        circuit = copy.deepcopy(circuit) if spec.workload.circuit else None
        seed = zlib.crc32(ascii((spec.size, spec.seed, *spec.entropy())).encode())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
    seen = device
    if max_memory is not None:
        seen = replace(device, memory=min(device.memory or max_memory, max_memory))
    folder, start = located(spec.workload.file).parent, Path.cwd()
    case = kind(
        recording,
        params,
        spec.dims or workload.dims_at(spec.size),
        seen,
        MemoryBudget(device, max_memory),
        folder,
        circuit,
    )
    try:
        if spec.workload.circuit:
            case.circuit  # noqa: B018  (Stores its facts in `info`, whatever the workload does.)
        returned = workload.function(case)
    except (Skipped, MemoryError):
        raise
    except BaseException as error:
        if reason := skip_reason(error):
            raise Skipped(reason) from None
        raise as_workload_error(error, workload.place) from None
    finally:
        os.chdir(start)
    if inspect.isgenerator(returned) or inspect.iscoroutine(returned):
        raise WorkloadError("a workload must be a plain function, not a generator or async", workload.place)
    recording.finish(workload.place)
    if spec.layout and not any(buffer.placement for buffer in recording.on_device):
        raise Skipped(Layout.parse(spec.layout).why_not_taken())


def _value(label: Any, declared: dict[Any, Any]) -> Any:
    if label in declared:
        return _copied(declared[label])
    if str(label).startswith(TORCH_PREFIX) and any(map(is_torch_dtype, declared.values())):
        return getattr(sys.modules["torch"], label.removeprefix(TORCH_PREFIX), label)
    if isinstance(label, str) and any(isinstance(each, tuple | list) for each in declared.values()):
        with suppress(ValueError, SyntaxError, TypeError):
            if isinstance(value := ast.literal_eval(label), tuple | list):
                return value
    return label


def _copied(value: Any) -> Any:
    """Copy plain data, which a case may change. Other objects keep their identity."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return copy.copy(value) if isinstance(value, np.ndarray | set | bytearray) else value
