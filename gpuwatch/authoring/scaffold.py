"""Writing a workload file from a kernel's interface."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gpuwatch.authoring.arguments import Argument, arguments_of, integer_names, is_integer
from gpuwatch.authoring.dimensions import Dimensions, dimension_named
from gpuwatch.authoring.guesses import guess_dimensions, kernel_text
from gpuwatch.authoring.images import image_declaration, image_dimensions
from gpuwatch.authoring.inspection import Inspection
from gpuwatch.authoring.kernel_expression import DEFAULT_LOCAL, dict_text, kernel_expression
from gpuwatch.authoring.layouts import Layouts, Operand
from gpuwatch.authoring.python_types import Dtypes, Format, Names, is_padding, open_array, quoted, shape_text
from gpuwatch.reflect.interface import (
    Array,
    EntryPoint,
    Image,
    Matrix,
    Member,
    Scalar,
    Struct,
    Type,
    Vector,
)

_HEADER = '''"""Fill in each reference, then pass this file to `gpuwatch run`.

A reference receives the initial contents of the buffers that it names, floats widened to float64.
Types and layouts are the kernel's own. Shapes, values and the launch are guesses: check them.
"""

import numpy as np

import gpuwatch as gw'''
# It stops the case before its launch: a wrong guess at a shape would otherwise be blamed on the kernel.
UNFINISHED = 'raise NotImplementedError("write the reference in place of ... below, then delete this line")'
_RESERVED = ("np", "gw", "case", "n", "side", "values", "kernel", "int", "bytes", "NotImplementedError")
_SIZES = {1: [1024, 65536], 2: [16, 128], 3: [8, 32]}
# By the number of dimensions. They are unequal, so that none can stand in for another.
_DIMS = {2: ([16, 128], [96]), 3: ([16, 64], [48], [32])}
_LOCAL = {2: (8, 8), 3: (4, 4, 4)}
_SAMPLER = 'gw.Sampler(filter="nearest", address="clamp_to_edge")'
_COUNT = re.compile(r"(^|_)(n|len|length|size|count|total|numel|elements)$|^num|^n_?el")
_SIDE = re.compile(r"^[mnkwh]$|^n[xyz]$|(width|height|depth|rows|cols|columns|shape|dims?)$")
_INDEX = re.compile(r"index|indices|idx|(^|_)ids$")


def workload_text(inspection: Inspection, folder: Path) -> str:
    """Return a file to be saved in `folder`, with a workload for each entry point."""
    names = Names(*_RESERVED)
    dtypes = Dtypes(names)
    functions = [
        _Workload(inspection, entry, folder, names, dtypes).text() for entry in inspection.entry_points
    ]
    return "\n\n\n".join([_HEADER, *dtypes.definitions, *functions]) + "\n"


class _Workload:
    """One entry point's workload function."""

    def __init__(
        self, inspection: Inspection, entry: EntryPoint, folder: Path, names: Names, dtypes: Dtypes
    ) -> None:
        self._inspection = inspection
        self._entry = entry
        self._folder = folder
        self._dtypes = dtypes
        self._code = kernel_text(inspection.source, entry)
        self._dimensions = guess_dimensions(entry, self._code)
        self._arguments = arguments_of(entry, self._code, len(inspection.entry_points) > 1)
        title = inspection.source.path.stem if entry.name == "main" else entry.name
        self._name = names.claim(title, "kernel")
        buffers = {index: each for index, each in enumerate(self._arguments) if each.kind == "buffer"}
        self._formats = {index: self._buffer_format(each.type) for index, each in buffers.items()}
        integers = list(
            integer_names((each.name, each.type) for each in self._arguments if each.kind == "value")
        )
        images = [each.type for each in buffers.values() if isinstance(each.type, Image)]
        if of_images := image_dimensions(images, self._dimensions):
            self._dimensions = max(self._dimensions, 2)
        self._dims = Dimensions(integers, self._code, of_images)
        self._names = Names(*names.taken - {self._name}, *self._dims.names)
        self._variables = {
            index: self._names.claim(each.name, f"buffer{index}") for index, each in buffers.items()
        }
        self._layouts = Layouts(integers, list(self._shape_buffers()), self._code)

    def _shape_buffers(self) -> Iterator[Operand]:
        """Give each unsized buffer its dimensions, and yield those that a stride can describe."""
        inputs = [index for index in self._variables if self._arguments[index].role == "input"]
        for index, variable in self._variables.items():
            name, (length, *element) = self._arguments[index].name, self._formats[index].shape
            if length == "n":
                position = inputs.index(index) if index in inputs else -1
                shape = self._dims.shape(name, position) or ("n",)
                self._formats[index] = replace(self._formats[index], shape=(*shape, *element))
                if not element:
                    yield Operand(name, variable, len(shape), written=position < 0)

    def text(self) -> str:
        options, body = self._sweep()
        for index in self._variables:
            body += self._declaration(index)
        body += ["", *self._launch(), *self._expectations()]
        lines = [
            f"@gw.workload({options})",
            f"def {self._name}(case: gw.Case) -> None:",
            *(line and f"    {line}" for line in body),
        ]
        return "\n".join(lines)

    def _sweep(self) -> tuple[str, list[str]]:
        """Return the options of `gw.workload`, and the lines that name the case's extents."""
        if names := self._dims.names:
            lines = [f"{name} = case.dims[{quoted(name)}]" for name in names]
            lines += [] if "n" in names else [f"n = {' * '.join(names)}"]
            return f"dims={dict_text(zip(names, _DIMS[len(names)], strict=True))}", lines
        options = f"sizes={_SIZES[self._dimensions]}"
        options += f", max_size={_SIZES[3][-1]}" if self._dimensions == 3 else ""
        if self._dimensions == 1:
            return options, ["n = case.size"]
        return options, ["side = case.size", f"n = side**{self._dimensions}"]

    def _buffer_format(self, type: Type) -> Format:
        type = (
            Scalar("float32", 4) if isinstance(type, Image) else type
        )  # All that counts is that it has no fields.
        while isinstance(type, Struct) and len(type.members) == 1 and not type.members[0].offset:
            type = type.members[0].type
        found = self._dtypes.format(type)
        return found if found.shape else found.repeated(1)

    def _declaration(self, index: int) -> list[str]:
        argument, name, format = self._arguments[index], self._variables[index], self._formats[index]
        if isinstance(argument.type, Image):
            return [image_declaration(name, argument.type, argument.role, self._dims.names)]
        layout = f"{shape_text(format.shape)}, {format.dtype}"
        kinds = self._layouts.of(name)
        listed = f", layouts=[{', '.join(map(quoted, kinds))}]" if kinds else ""
        if argument.role == "output":
            return [f"{name} = case.output({quoted(name)}, {layout}{listed})"]
        if "int32" in format.dtype and _INDEX.search(argument.name.lower()):
            layout += ", low=0, high=n"
        header = (
            argument.type.members[:-1]
            if isinstance(argument.type, Struct) and open_array(argument.type)
            else ()
        )
        counts = [each.name for each in header if is_integer(each.type) and _COUNT.search(each.name.lower())]
        if not counts:
            return [f"{name} = case.{argument.role}({quoted(name)}, case.draw({layout}){listed})"]
        initial = self._names.claim(f"{name}_data", "data")
        return [
            f"{initial} = case.draw({layout})",
            *(f"{initial}[{quoted(count)}] = n" for count in counts),
            f"{name} = case.{argument.role}({quoted(name)}, {initial})",
        ]

    def _launch(self) -> list[str]:
        names = [each.name for each in self._arguments]
        texts = [
            self._variables.get(index) or self._other(each) for index, each in enumerate(self._arguments)
        ]
        for index, each in enumerate(self._arguments):
            if isinstance(each.type, Image) and each.type.combined:
                texts[index] = f"({texts[index]}, {_SAMPLER})"
        lines = [f"kernel = {kernel_expression(self._inspection, self._entry, self._folder)}"]
        if all(names) and len(set(names)) == len(names):
            pairs = [
                (f"{quoted(name)}: {text}", index in self._variables)
                for index, (name, text) in enumerate(zip(names, texts, strict=True))
            ]
            passed = ["{" + ", ".join(pair for pair, is_buffer in pairs if is_buffer) + "}"]
            if values := [f"    {pair}," for pair, is_buffer in pairs if not is_buffer]:
                lines += ["values = {", *values, "}"]
                passed.append("values")
        else:
            lines.append("# The arguments go by position, since they have no distinct names.")
            passed = texts
        threads = ["n"] if self._dimensions == 1 else ["side"] * self._dimensions
        if self._dims.names:
            threads = self._dims.threads(self._dimensions)
        passed.append(f"threads={shape_text(tuple(threads))}")
        if self._entry.parameters is not None and self._entry.workgroup_size is None and self._dimensions > 1:
            passed.append(f"local={_LOCAL[self._dimensions]}")
        if re.search(r"extern\s+__shared__", self._code):
            passed.append(f"shared_bytes={DEFAULT_LOCAL} * 8")
        return [*lines, f"case.launch(kernel, {', '.join(passed)})"]

    def _other(self, argument: Argument) -> str:
        if argument.kind == "sampler":
            return _SAMPLER
        if argument.kind == "local":
            x, y, z = self._entry.workgroup_size or (DEFAULT_LOCAL, 1, 1)
            return f"gw.Local({x * y * z} * {argument.type.size or 4})"
        whole = [
            each
            for each in self._arguments
            if each.kind == "value"
            and is_integer(each.type)
            and not is_padding(Member(each.name, each.type, 0))
        ]
        return (
            "n"
            if whole == [argument] and self._dimensions == 1 and argument.name not in self._layouts.values
            else self._value(argument.name, argument.type)
        )

    def _value(self, name: str, type: Type) -> str:
        match type:
            case Scalar("bool"):
                return "True"
            case _ if is_padding(Member(name, type, 0)) and isinstance(type, Scalar):
                return "0"
            case Scalar(kind) if "int" in kind and name in self._layouts.values:
                return self._layouts.values[name]
            case Scalar(kind) if "int" in kind and dimension_named(name) in self._dims.names:
                return dimension_named(name)
            case Scalar(kind) if "int" in kind:
                words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
                if self._dimensions > 1 and _SIDE.search(words):
                    return self._dims.names[-1] if self._dims.names else "side"
                return "n" if _COUNT.search(words) else "0" if words.endswith("offset") else "1"
            case Scalar():
                return "1.5"  # Not 1, which would hide a missing factor.
            case Vector(scalar, count):
                return f"[{self._value(name, scalar)}] * {count}"
            case Matrix(_, columns, rows):
                return f"np.eye({rows}, {columns})"
            case Array(element, count):
                return f"[{self._value(name, element)}] * {count}"
            case Struct(_, members):
                texts = [self._value(each.name, each.type) for each in members]
                if not all(each.name for each in members):
                    return f"[{', '.join(texts)}]"
                return (
                    "{"
                    + ", ".join(f"{quoted(m.name)}: {text}" for m, text in zip(members, texts, strict=True))
                    + "}"
                )
        return "1" if type.size in (1, 2, 4) else f"bytes({type.size})"

    def _expectations(self) -> Iterator[str]:
        roles = {name: self._arguments[index].role for index, name in self._variables.items()}
        takes = ", ".join(name for name, role in roles.items() if role != "output")
        yield from ("", UNFINISHED)
        for index, name in self._variables.items():
            for path in self._formats[index].leaves if roles[name] != "input" else ():
                target = name + "".join(f"[{quoted(field)}]" for field in path)
                yield f"case.expect({target}, {f'lambda {takes}'.strip()}: ...)"
