"""Compiling GLSL, HLSL and Slang to SPIR-V, with whichever of their compilers is installed."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpuwatch.reflect.build_cache import cached, installed_version
from gpuwatch.reflect.compilers.commands import GLSLANG, OUTPUT, arguments, find_compiler
from gpuwatch.reflect.compilers.diagnostics import failure
from gpuwatch.reflect.compilers.image_formats import with_glslang_formats, without_invented_formats
from gpuwatch.reflect.compilers.registers import with_distinct_bindings
from gpuwatch.reflect.compilers.unit import Unit, gather_unit
from gpuwatch.reflect.problems import CompileError, NoCompilerError
from gpuwatch.reflect.spirv.binary import instructions, rename_entry
from gpuwatch.reflect.spirv.names import Op, Storage
from gpuwatch.reflect.spirv.validation import complaint_about
from gpuwatch.workloads.kernel import Source

_SECONDS = 60
_NO_ENTRY = "Entry point not found"  # glslang only warns, and writes a shader that does nothing.
_OWN_CODE = Path(__file__).parent  # It edits what a compiler makes, so an upgrade must empty the cache.


def compile_shader(source: Source) -> bytes:
    """Return the shader's SPIR-V: precompiled beside it, cached, or fresh from a compiler."""
    unit = gather_unit(source)
    try:
        code = _precompiled_path(unit).read_bytes()
    except OSError:
        compiler = find_compiler(unit)
        versions = list(map(installed_version, [compiler, *sorted(_OWN_CODE.glob("*.py"))]))
        code = cached("spirv", (unit.digest, versions), lambda: _compile(unit, compiler))
    if unit.language != "glsl":
        code = without_invented_formats(code, unit.texts)
    return code if source.entry in (None, unit.entry) else rename_entry(code, source.entry or "")


def precompiled_path(source: Source) -> Path:
    """Return where SPIR-V for exactly this text, includes, defines and options is looked for first."""
    return _precompiled_path(gather_unit(source))


def run_compiler(source: Source) -> bytes:
    """Compile afresh. From GLSL, the result names no path of this machine."""
    unit = gather_unit(source)
    return _compile(unit, find_compiler(unit))


def _precompiled_path(unit: Unit) -> Path:
    shader = unit.files[0].path
    return shader.parent / "spirv" / f"{shader.stem}.{unit.digest[:16]}.spv"


def _compile(unit: Unit, compiler: Path) -> bytes:
    if unit.language == "glsl":
        return _run(unit, compiler)
    if is_glslang := compiler.stem in (*GLSLANG, "glslc"):
        unit = replace(unit, texts=tuple(map(with_glslang_formats, unit.texts)))
    numbered = partial(with_distinct_bindings, text=unit.expanded, in_order_of_use=is_glslang)
    if option := _keeping_unused(compiler):
        try:
            as_written = _run(replace(unit, options=(*unit.options, option)), compiler)
        except CompileError as error:
            if error.problems[0].location.line:  # Otherwise the option may be at fault.
                raise
        else:
            is_illegal = compiler.stem in GLSLANG and _copies_handles(as_written)
            if not is_illegal and not complaint_about(code := numbered(as_written)):
                return code
    if complaint := complaint_about(code := numbered(_run(unit, compiler))):
        message = f"{compiler.name} made invalid SPIR-V of it: {complaint.message}"
        raise NoCompilerError([unit.files[0].problem(message)], complaint.log)
    return code


def _keeping_unused(compiler: Path) -> str | None:
    """Return the option that keeps unused buffers, which a launch may name. Not every shader survives it.

    glslang drops them, and the reads of unwritten values, as it optimizes HLSL to make it legal.
    """
    if compiler.stem in GLSLANG:
        return "-Od" if shutil.which("spirv-val") else None
    return {"slangc": "-preserve-params", "dxc": "-fspv-preserve-bindings"}.get(compiler.stem)


def _copies_handles(code: bytes) -> bool:
    """Whether a variable holds an image or a sampler, which spirv-val allows and drivers crash on."""
    handles: set[int] = set()
    for opcode, operands in instructions(code):
        parts = operands[1:] if opcode in (Op.TYPE_ARRAY, Op.TYPE_STRUCT) else ()
        if opcode in (Op.TYPE_IMAGE, Op.TYPE_SAMPLER) or handles.intersection(parts):
            handles.add(operands[0])
        elif opcode == Op.TYPE_POINTER and operands[2] in handles and operands[1] != Storage.UNIFORM_CONSTANT:
            return True
    return False


def _run(unit: Unit, compiler: Path) -> bytes:
    shader = unit.files[0]
    try:
        with tempfile.TemporaryDirectory(prefix="gpuwatch-") as folder:
            for name, text in zip(unit.named, unit.texts, strict=True):
                (Path(folder) / name).write_bytes(text.encode(errors="replace"))
            finished = subprocess.run(
                [os.fspath(compiler), *arguments(unit, compiler)],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_SECONDS,
            )
            log = finished.stdout.decode(errors="replace").replace(f"{folder}{os.sep}", "").strip()
            output = Path(folder) / OUTPUT
            if finished.returncode == 0 and output.is_file() and _NO_ENTRY not in log:
                code = output.read_bytes()
                # slangc writes a module's resources even if it has no entry point.
                if any(opcode == Op.ENTRY_POINT for opcode, _ in instructions(code)):
                    return code
    except subprocess.TimeoutExpired:
        raise CompileError([shader.problem(f"{compiler.name} did not finish within {_SECONDS} s")]) from None
    except (OSError, ValueError) as error:
        raise NoCompilerError([shader.problem(f"{compiler.name} could not be run: {error}")]) from None
    if (finished.returncode == 0 or _NO_ENTRY in log) and unit.language != "glsl":
        raise CompileError([shader.problem("has no compute entry point, a function with [numthreads]")])
    raise failure(log, unit, compiler, finished.returncode)
