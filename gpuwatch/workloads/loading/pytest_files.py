"""What it takes to load workloads from files that are written for pytest: packages and classes."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from gpuwatch.workloads.workload import Workload


def package_of(folder: Path) -> tuple[str, Path]:
    """Return the name of the package that a folder is, if any, and the folder from which that is imported."""
    root = folder
    while root.name.isidentifier() and Path(root, "__init__.py").is_file():
        root = root.parent
    return ".".join(folder.relative_to(root).parts), root


def bound_to_classes(declared: list[Workload], module: ModuleType) -> list[Workload]:
    """Replace each method by a workload `Class.method` for each class of the file that has or inherits it."""
    methods = {id(inspect.unwrap(each.function)): each for each in declared if _is_method(each.function)}
    workloads = [_as_decorated(each, module) for each in declared if not _is_method(each.function)]
    for path, owner in _classes(module, ()) if methods else ():
        for name in dir(owner):
            member = inspect.getattr_static(owner, name, None)
            if hasattr(member, "__get__") and (method := methods.get(id(inspect.unwrap(member)))):
                spec = replace(method.spec, name=".".join((*path, name)))
                workloads.append(replace(method, function=_on_new_instance(owner, name), spec=spec))
    return workloads


def _as_decorated(workload: Workload, module: ModuleType) -> Workload:
    """A decorator above `gw.workload`, such as `mock.patch`, is part of the test, as it is of a method."""
    declared, bound = workload.function, vars(module).get(workload.spec.name)
    if callable(bound) and inspect.unwrap(bound, stop=lambda each: each is declared) is declared:
        return replace(workload, function=bound)
    return workload


def _is_method(function: Callable[..., object]) -> bool:
    owner, _, name = getattr(function, "__qualname__", "").rpartition(".")
    if not owner or owner.endswith("<locals>") or not inspect.isfunction(function):
        return False
    return name.startswith("test") or next(iter(inspect.signature(function).parameters), "") in (
        "self",
        "cls",
    )


def _classes(scope: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], type]]:
    """A base class that is not named as a test is taken to be abstract."""
    for name, value in vars(scope).items():
        if isinstance(value, type) and (not path or value.__qualname__.endswith(f".{name}")):
            if name.startswith("Test") or not type.__subclasses__(value):
                yield (*path, name), value
            if name not in path:
                yield from _classes(value, (*path, name))


def _on_new_instance(owner: type, name: str) -> Callable[[Any], object]:
    return lambda case: getattr(owner(), name)(case)
