"""What compiled kernels say of their precision, and the streams that they are launched on."""

import re
from functools import lru_cache
from typing import Any

from triton.runtime.jit import JITFunction

from gpuwatch.worker.calls.hooks import Wrapper, around
from gpuwatch.worker.calls.triton.common import tf32_sign
from gpuwatch.worker.calls.watch import Watch

_TF32 = re.compile(r"tt\.dot .*inputPrecision = tf32\b.*: tensor<[\dx]+xf32> \*")
_NARROWED = re.compile(r"arith\.truncf .* to (?:tensor<[\dx]+x)?(b?f16)\b")


def install() -> None:
    around(JITFunction, "run")(_run)


def _run(original: Wrapper, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if watch := Watch.current:
        watch.before_launch()
        watch.log.kernel_files[function.fn.__code__.co_filename] = None
    compiled = original(function, *args, **kwargs)
    if watch and (code := getattr(compiled, "asm", {}).get("ttir")):
        watch.log.narrow_types |= narrow_types(function.__name__, code)
    return compiled


@lru_cache(maxsize=256)
def narrow_types(kernel: str, code: str) -> dict[str, str]:
    """Read Triton's intermediate code for what `CallLog.narrow_types` holds."""
    names = (short.replace("f", "float") for short in _NARROWED.findall(code))
    found = {name: f"{kernel} rounds to {name}" for name in names}
    return found | ({"tf32": tf32_sign(kernel)} if _TF32.search(code) else {})
