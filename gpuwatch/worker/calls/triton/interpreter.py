"""Running kernels in Triton's interpreter, mended in the versions whose private names are known."""

import inspect
import sys
from typing import Any

import numpy as np
import torch
import triton
from torch._subclasses.fake_tensor import is_fake
from triton.backends.compiler import GPUTarget
from triton.runtime import interpreter
from triton.runtime.errors import InterpreterError
from triton.runtime.jit import KernelInterface

from gpuwatch.worker.calls.errors import UNTRACEABLE
from gpuwatch.worker.calls.hooks import Wrapper, around
from gpuwatch.worker.calls.triton import stores
from gpuwatch.worker.calls.triton.common import first_cause, raising_frame
from gpuwatch.worker.calls.watch import Watch
from gpuwatch.workloads.errors import NotRun, Skipped

TESTED = ("3.9",)
_NARROW = ("bfloat16", "float8")
# Where a NotImplementedError tells of what a GPU has. The language's own are raised there too.
_INTERPRETERS = (interpreter.__name__, f"{__package__}.libdevice")


class _Driver:
    """Answers what modules commonly ask of Triton's driver as they are imported."""

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cpu", 0, 32)

    def get_benchmarker(self) -> Wrapper:
        """For an autotuner that runs outside a call."""
        return lambda kernel_call, **_: [0.0]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Triton's driver has no '{name}' without a GPU")


class _NotCompiled:
    """What a launch returns."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Skipped(f"the function needs a GPU: it asks a compiled kernel for '{name}'")


def install() -> None:
    triton.knobs.runtime.interpret = True  # It outlasts the environment, which each workload gets afresh.
    triton.runtime.driver.set_active(_Driver())
    around(interpreter.InterpretedFunction, "run")(_run)
    around(KernelInterface, "__getitem__")(_untraced)
    if _is_tested():
        from gpuwatch.worker.calls.triton import arithmetic, libdevice

        arithmetic.install()
        libdevice.install()
        stores.install()


def _is_tested() -> bool:
    return ".".join(triton.__version__.split(".")[:2]) in TESTED


def _untraced(original: Wrapper, kernel: Any, grid: Any) -> Any:
    """torch.compile knows only compiled kernels, and would trace the interpreter's own NumPy."""
    if torch.compiler.is_dynamo_compiling():
        torch._dynamo.graph_break(msg=UNTRACEABLE)
    launch = original(kernel, grid)
    return torch.compiler.disable(launch) if Watch.current and "torch._dynamo" in sys.modules else launch


def _run(original: Wrapper, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (watch := Watch.current):
        return original(kernel, *args, **kwargs)
    watch.kernel = kernel.fn.__name__
    watch.log.kernel_files[kernel.fn.__code__.co_filename] = None
    arguments = (*args, *kwargs.values())
    if any(map(is_fake, arguments)):  # As in a `triton_op`, whose body is traced.
        raise Skipped(f"{watch.kernel} needs a GPU: {UNTRACEABLE}")
    if any(isinstance(each, torch.Tensor) and not each.is_cpu for each in arguments):
        # It would work on copies that have no guards, and the GPU would get the credit.
        raise NotRun(
            "TRITON_INTERPRET was set by the workload; set it before starting gpuwatch, or not at all"
        )
    untested = (
        f"gpuwatch mends the interpreter of Triton {' and '.join(TESTED)}, and this is {triton.__version__}"
    )
    if not _is_tested():
        types = [getattr(each, "dtype", each if hasattr(each, "is_bf16") else "") for each in arguments]
        words = f"{types} {inspect.getsource(kernel.fn)}".replace("bf16", "bfloat16")
        if narrow := next((name for name in _NARROW if name in words), None):
            raise Skipped(f"Triton's interpreter is wrong in {narrow}: {untested}")
    try:
        with watch.paused(timed=True), np.errstate(all="ignore"), stores.confining(watch, arguments):
            original(kernel, *args, **kwargs)
        return _NotCompiled()
    except InterpreterError as error:
        cause = first_cause(error)
        if (
            isinstance(cause, NotImplementedError)
            and raising_frame(cause).f_globals["__name__"] in _INTERPRETERS
        ):
            raise Skipped(f"{watch.kernel} needs a GPU: {cause}") from None
        if not _is_tested():
            raise NotRun(
                f"{watch.kernel} raised {cause!r}, perhaps by no fault of its own: {untested}"
            ) from None
        raise
