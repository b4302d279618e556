"""What is undefined or unportable on sight in a valid shader."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gpuwatch.reflect.c_family.tokens import without_comments
from gpuwatch.reflect.compilers import compile_shader
from gpuwatch.reflect.compilers.entry_points import each_entry
from gpuwatch.reflect.compilers.unit import gather_unit
from gpuwatch.reflect.constants import resolve_constants
from gpuwatch.reflect.files import read_bytes
from gpuwatch.reflect.interface import Module
from gpuwatch.reflect.problems import CompileError, Hazard, problem_at
from gpuwatch.reflect.source.assembly import main_text
from gpuwatch.reflect.source.text import SourceText
from gpuwatch.reflect.spirv.binary import read_tables
from gpuwatch.reflect.spirv.portability import remarks
from gpuwatch.reflect.wgsl.portability import hazards_in
from gpuwatch.reflect.wgsl.preprocess import shadowed_defines, wgsl_text
from gpuwatch.reflect.wgsl.program import Program
from gpuwatch.reflect.wgsl.tokens import WgslError
from gpuwatch.workloads.kernel import Source


def hazards_of(source: Source, module: Module) -> tuple[Hazard, ...]:
    try:
        if source.api == "webgpu":
            return (*_unapplied_defines(source), *_of_wgsl(source, module))
        entries = each_entry(source) if source.api == "vulkan" else ()
        return tuple(dict.fromkeys(hazard for each in entries for hazard in _of_spirv(each, module)))
    except CompileError as error:
        problem = error.problems[0]
    message = f"it was not checked for undefined or unportable code: {problem.message}"
    return (Hazard("not_checked", replace(problem, message=message)),)


def _unapplied_defines(source: Source) -> Iterator[Hazard]:
    whole = main_text(source)
    for name, position in shadowed_defines(source, whole).items():
        message = f"the define {name} has no effect, since the shader declares that name itself"
        yield Hazard("unapplied_define", whole.problem_at(message, position))


def _of_wgsl(source: Source, module: Module) -> list[Hazard]:
    written = wgsl_text(source)
    overrides = {constant.name: value for constant, value in resolve_constants(module, source)}
    try:
        return hazards_in(Program(written.text, overrides), written)
    except WgslError as error:
        raise CompileError([written.problem_at(str(error), error.position)]) from None


def _of_spirv(source: Source, module: Module) -> Iterator[Hazard]:
    files: dict[str, SourceText] = {}
    if source.language == "spirv":
        code = read_bytes(source.path)
    else:
        files = gather_unit(source).named
        unoptimized = (option for option in source.options if not option.startswith(("-O", "-g")))
        try:
            code = compile_shader(replace(source, options=(*unoptimized, "-g")))
        except CompileError:  # There may be SPIR-V beside it and no compiler. That has no lines.
            code = compile_shader(source)
    specialized = {constant.id for constant, _ in resolve_constants(module, source)}
    try:
        found = list(remarks(read_tables(code), specialized, is_hlsl=source.language == "hlsl"))
    except (LookupError, ValueError):  # Without spirv-val, only the module's structure has been checked.
        raise CompileError([problem_at(source.path, "an instruction lacks an operand")]) from None
    for each in found:
        file = files.get(Path(each.file).name)
        place = (file, each.line) if file else _declaration(each.name, files.values())
        text, line = place or (SourceText(source.path, ""), None)
        origin = f" (line {each.line} of {Path(each.file).name})" if each.line and not file else ""
        yield Hazard(each.kind, text.problem(each.message + origin, line))


def _declaration(name: str, files: Iterable[SourceText]) -> tuple[SourceText, int] | None:
    for file in files if name else ():
        if found := re.search(rf"\bconstant_id\b[^;]*\b{re.escape(name)}\s*=", without_comments(file.text)):
            return file, file.line_at(found.end())
    return None
