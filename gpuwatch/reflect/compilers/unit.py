"""All the text that decides a shader's SPIR-V, gathered once.

The compiler sees copies under fixed names. So all compilers find the same includes, no path reaches the
output, and a file that is saved meanwhile cannot put new code under an old digest.
"""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property

from gpuwatch.reflect.c_family.headers import absorb_options, find_header, headers_in
from gpuwatch.reflect.c_family.tokens import without_comments
from gpuwatch.reflect.compilers.entry_points import entry_function, expanded_text, glsl_entry_define
from gpuwatch.reflect.problems import CompileError
from gpuwatch.reflect.source.assembly import included_text, main_text
from gpuwatch.reflect.source.text import SourceText
from gpuwatch.workloads.kernel import Source

STAGED = r"gpuwatch_\d+\.[a-z]+"

_VERSION = re.compile(r"\s*+#[ \t]*version[ \t]+\d+(?:[ \t]+\w+)?")
_SLANG_MODULE = re.compile(r'^[ \t]*module[ \t]+[\w."/-]+[ \t]*;', re.MULTILINE)
_PRAGMA_ONCE = re.compile(r"^[ \t]*+#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    language: str
    entry: str  # The function to compile; in Slang, "" for every one.
    files: tuple[SourceText, ...]  # The shader, then its includes.
    texts: tuple[str, ...]  # Of each, with includes renamed as in `named`.
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    target: str | None
    expanded: str  # Of HLSL and Slang, the `expanded_text`.

    @cached_property
    def named(self) -> dict[str, SourceText]:
        """The files, by the names that the compiler knows."""
        return {_staged_name(index, self.language): file for index, file in enumerate(self.files)}

    @property
    def digest(self) -> str:
        content = (self.texts, sorted(dict(self.defines).items()), self.options, self.target)
        choices = () if self.language == "glsl" else (self.language, self.entry)
        return hashlib.sha256(ascii((*content, *choices)).encode()).hexdigest()


def gather_unit(source: Source) -> Unit:
    source = absorb_options(source)
    options, target = _split_target(source)
    files, texts = [main_text(source)], list[str]()
    for index, file in enumerate(files):  # It grows as includes are found.
        if "\0" in file.text:  # glslang would compile the text up to it and no further.
            raise CompileError([file.problem_at("a NUL character is not allowed", file.text.index("\0"))])
        text = _rename_includes(file, source, files)
        if source.language == "slang":  # A module must be named as its file is.
            text = _SLANG_MODULE.sub(f"module gpuwatch_{index};", text)
        texts.append(_guard(text, index) if index else _enable_includes(text))
    is_glsl = source.language == "glsl"
    defines = (*source.defines, *(glsl_entry_define(source, texts) if is_glsl else ()))
    entry = "main" if is_glsl else entry_function(source)
    return Unit(
        source.language,
        entry,
        tuple(files),
        tuple(texts),
        defines,
        options,
        target,
        "" if is_glsl else expanded_text(source),
    )


def _staged_name(index: int, language: str) -> str:
    return f"gpuwatch_{index}.{language}"


def _split_target(source: Source) -> tuple[tuple[str, ...], str | None]:
    """Take out the target, which has two spellings."""
    options, target = [], None
    words = iter(source.options)
    for word in words:
        if word.partition("=")[0] == "--target-env":
            target = word.partition("=")[2] or next(words, None)
        else:
            options.append(word)
    return tuple(options), target


def _rename_includes(file: SourceText, source: Source, files: list[SourceText]) -> str:
    pieces, done = [], 0
    for header in headers_in(file.text, source.language):
        # One that is missing is the compiler's to report: it may lie in a branch that is not taken.
        if found := find_header(header, file.origin(file.line_at(header.span[0])).path, source):
            if (included := included_text(found, source)) not in files:
                files.append(included)
            pieces += [
                file.text[done : header.span[0]],
                f'"{_staged_name(files.index(included), source.language)}"',
            ]
            done = header.span[1]
    return "".join(pieces) + file.text[done:]


def _enable_includes(text: str) -> str:
    version = _VERSION.match(without_comments(text))
    if not version or not headers_in(text, "glsl"):
        return text
    head, tail = text[: version.end()], text[version.end() :]
    line = head.count("\n") + 1
    return f"{head}\n#extension GL_GOOGLE_include_directive : enable\n#line {line}\n{tail}"


def _guard(text: str, index: int) -> str:
    """Honour `#pragma once` and stop an endless chain of includes; the compilers do neither."""
    mark = f"GPUWATCH_INCLUDED_{index}"
    if _PRAGMA_ONCE.search(without_comments(text)):
        return f"#ifndef {mark}\n#define {mark}\n#line 1\n{_PRAGMA_ONCE.sub('', text)}\n\n#endif\n"
    # A file with its own guard may be entered a second time, but never a third.
    return (
        f"#ifdef {mark}_TWICE\n#line 1\n#error this file includes itself without end\n#else\n"
        f"#ifdef {mark}\n#define {mark}_TWICE\n#else\n#define {mark}\n#endif\n"
        f"#line 1\n{text}\n\n"
        f"#ifdef {mark}_TWICE\n#undef {mark}_TWICE\n#else\n#undef {mark}\n#endif\n#endif\n"
    )
