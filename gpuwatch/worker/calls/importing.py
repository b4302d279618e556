"""What a worker does at the moment that something imports torch, Triton or CuPy."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from gpuwatch.worker.calls.compilers import allow_for_compilers
from gpuwatch.worker.calls.hooks import Wrapper, around
from gpuwatch.worker.calls.watch import Watch
from gpuwatch.worker.heartbeat import Heartbeat
from gpuwatch.workloads.loading.torch_reset import note_library


def await_frameworks(heartbeat: Heartbeat) -> None:
    sys.meta_path.insert(0, _Finder(heartbeat))


@contextmanager
def own_llvm() -> Iterator[None]:
    """Mesa's OpenGL, which wgpu starts, makes its LLVM global. Triton would bind to that one, and crash."""
    if sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        yield
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        yield
    finally:
        sys.setdlopenflags(flags)


class _Finder:
    def __init__(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in ("torch", "triton", "cupy"):
            allow_for_compilers(self._heartbeat)
        if name not in _PREPARED or not find_spec("torch"):
            return None
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec is None or spec.loader is None or (name == "triton" and not spec.submodule_search_locations):
            return spec
        prepared = partial(_PREPARED[name], spec.loader.exec_module)
        spec.loader.exec_module = prepared  # type: ignore[method-assign]
        return spec


def _load_triton(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
    """It is prepared as it loads: by the end, it has made its own functions for a GPU."""
    from gpuwatch.devices.torch.discovery import device_type

    if interpreted := device_type() == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    with own_llvm():
        execute(module)
    from gpuwatch.worker.calls.triton import autotuning, interpreter, launches

    (interpreter if interpreted else launches).install()
    autotuning.install(interpreted)


def _load_cuda_graphs(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
    """torch.compile's graphs own a pool, and refuse tensors that were moved between guards."""
    execute(module)

    @around(module.CUDAGraphTreeManager, "run")
    def run(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        with Watch.current.paused(timed=True) if Watch.current else nullcontext():
            return original(*args, **kwargs)


def _load_library(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
    execute(module)

    @around(module.Library, "__init__")
    def make(original: Wrapper, library: Any, /, *args: Any, **kwargs: Any) -> None:
        original(library, *args, **kwargs)
        note_library(library)


_PREPARED = {
    "triton": _load_triton,
    "torch.library": _load_library,
    "torch._inductor.cudagraph_trees": _load_cuda_graphs,
}
