"""Wrapping a library's methods, where it has no public hook that sees what is needed."""

from collections.abc import Callable
from functools import wraps
from typing import Any

Wrapper = Callable[..., Any]


def around(owner: object, *names: str) -> Callable[[Wrapper], Wrapper]:
    """Put a function in place of some methods. It receives the original, and then its arguments."""

    def replace(name: str, wrapper: Wrapper) -> None:
        original = getattr(owner, name)
        setattr(owner, name, wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))

    def install(wrapper: Wrapper) -> Wrapper:
        for name in names:
            replace(name, wrapper)
        return wrapper

    return install
