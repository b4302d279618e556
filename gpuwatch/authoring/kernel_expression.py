"""The `gw.Kernel(...)` that names a kernel from a new workload's folder."""

import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from gpuwatch.apis import LANGUAGE_OF_ENDING
from gpuwatch.authoring.inspection import Inspection
from gpuwatch.authoring.python_types import quoted
from gpuwatch.reflect.interface import EntryPoint

DEFAULT_LOCAL = 64


def kernel_expression(inspection: Inspection, entry: EntryPoint, folder: Path) -> str:
    source, module = inspection.source, inspection.module
    path = partial(_relative, folder)
    parts = [f"parts=[{', '.join(map(path, source.parts))}]" if source.parts else path(source.path)]
    if LANGUAGE_OF_ENDING.get(source.path.suffix.lower()) != source.language:
        parts.append(f"language={quoted(source.language)}")
    if source.entry or len(module.entry_points) > 1:
        parts.append(f"entry={quoted(entry.name)}")
    constants: dict[str | int, object] = dict(source.constants)
    for each in module.constants:
        if each.default is None and each.name not in constants and each.id not in constants:
            constants[each.name] = DEFAULT_LOCAL if "int" in each.type.name else 1
    if source.defines:
        parts.append(f"defines={dict_text(source.defines)}")
    if constants:
        parts.append(f"constants={dict_text(constants.items())}")
    if source.include:
        parts.append(f"include=[{', '.join(map(path, source.include))}]")
    return f"gw.Kernel({', '.join(parts)})"


def _relative(folder: Path, path: Path) -> str:
    try:
        return quoted(Path(os.path.relpath(path, folder)).as_posix())
    except ValueError:  # Another drive on Windows.
        return quoted(path.as_posix())


def dict_text(pairs: Iterable[tuple[object, object]]) -> str:
    def spelled(value: object) -> str:
        if isinstance(value, str):
            return quoted(value)
        return re.sub(r"inf|nan", r"np.\g<0>", repr(value))

    return "{" + ", ".join(f"{spelled(key)}: {spelled(value)}" for key, value in pairs) + "}"
