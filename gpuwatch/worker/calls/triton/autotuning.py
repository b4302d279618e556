"""Triton's autotuner, which runs a kernel again and again on the caller's own buffers."""

import math
import zlib
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import InterpreterError

from gpuwatch.worker.calls.hooks import Wrapper, around
from gpuwatch.worker.calls.triton.common import first_cause, raising_frame
from gpuwatch.worker.calls.watch import Watch


@dataclass
class _Tuning:
    case: str
    best: float = math.inf  # The interpreter's winning lot so far.
    tried: dict[str, torch.Tensor] = field(default_factory=dict)  # The arguments, after the last trial.


_tunings: WeakKeyDictionary[Any, _Tuning] = WeakKeyDictionary()


def install(interpreted: bool) -> None:
    @around(Autotuner, "run")
    def run(original: Wrapper, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (watch := Watch.current):
            return original(tuner, *args, **kwargs)
        if tuner not in _tunings or _tunings[tuner].case != watch.case:
            _tunings[tuner] = _Tuning(watch.case)
            # Each case then draws its own configuration. With pruning, a stale one may be the very fault.
            if interpreted and not tuner.early_config_prune:
                tuner.cache.clear()
        try:
            launched = original(tuner, *args, **kwargs)
            with watch.paused():
                _note_repeats(tuner, _tensors(tuner, args, kwargs), watch)
                if len(tuner.configs) > 1:
                    watch.log.configurations[_described(tuner, tuner.best_config)] = None
            return launched
        finally:
            _tunings[tuner] = _Tuning(watch.case)

    @around(Autotuner, "_bench")
    def bench(original: Wrapper, tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> Any:
        if not (watch := Watch.current):
            return original(tuner, *args, config=config, **kwargs)
        tuning = _tunings[tuner]
        # The interpreter's times mean nothing, so a lot picks the winner. Only one that leads is tried.
        lot = zlib.crc32(f"{watch.case} {config}".encode())
        if interpreted and lot > tuning.best:
            return [math.inf]
        if interpreted or watch.run is None:  # A sanitizer needs to see each configuration just once.
            tuner.do_bench = lambda kernel_call, quantiles: kernel_call() or [lot]
        # What a tuner allocates for itself needs no guards, and the kernel's arguments have theirs.
        with watch.paused():
            try:
                timings = original(tuner, *args, config=config, **kwargs)
            except InterpreterError as error:
                if _is_static_assertion(error):  # On a GPU, that only rules the configuration out.
                    return [math.inf]
                error.add_note(f"the autotuner tried {_described(tuner, config)}")
                raise
            tuning.best = lot
            tuning.tried = {name: each.clone() for name, each in _tensors(tuner, args, kwargs).items()}
        return timings


def _is_static_assertion(error: BaseException) -> bool:
    return "static_assert" in raising_frame(first_cause(error)).f_code.co_name


def _described(tuner: Any, config: Any) -> str:
    settings = ", ".join(f"{name}={value}" for name, value in config.all_kwargs().items())
    return f"{tuner.base_fn.__name__} with {settings}"


def _tensors(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, torch.Tensor]:
    named = dict(zip(tuner.arg_names, args, strict=False)) | kwargs
    return {
        name: value.detach()
        for name, value in named.items()
        if isinstance(value, torch.Tensor) and name not in (*tuner.restore_value, *tuner.reset_to_zero)
    }


def _note_repeats(tuner: Any, now: dict[str, torch.Tensor], watch: Watch) -> None:
    """A kernel that may be repeated leaves in its last run what it left in the one before."""
    tried = _tunings[tuner].tried
    if changed := [name for name in tried if not torch.equal(_bytes(tried[name]), _bytes(now[name]))]:
        watch.log.repeated = (
            f"Triton's autotuner is the cause: it repeats {tuner.base_fn.__name__} on the real buffers, and "
            f"each repeat changes {' and '.join(changed)} again. The next call, already tuned, was right. "
            f"Give triton.autotune restore_value={changed}, or reset_to_zero for a sum."
        )


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous().reshape(-1).view(torch.uint8)
