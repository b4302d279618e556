"""The C preprocessor for WGSL, which has none, with the habits of the projects that bring their own.

As in ggml, a macro from `defines` cannot be redefined, and one without a value is true. As in Bevy,
`#else ifdef` continues a condition, and `#{NAME}` or `#NAME` is a macro's value.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gpuwatch.errors import suggestion
from gpuwatch.limits import MAX_KERNEL_BYTES, MAX_NESTING
from gpuwatch.reflect.c_family.headers import absorb_options, find_header, header_at
from gpuwatch.reflect.c_family.preprocess import Preprocessor
from gpuwatch.reflect.c_family.tokens import (
    Token,
    Tokens,
    UnreadableError,
    blank,
    is_name,
    logical_lines,
    tokenize,
)
from gpuwatch.reflect.problems import CompileError
from gpuwatch.reflect.source.assembly import included_text, main_text
from gpuwatch.reflect.source.text import Origin, SourceText, from_lines
from gpuwatch.reflect.wgsl.tokens import without_comments
from gpuwatch.reflect.wgsl.wesl.linking import is_wesl, linked
from gpuwatch.workloads.kernel import Source

_OPENING = ("if", "ifdef", "ifndef")
_CONTINUING = ("elif", "elifdef", "elifndef", "else", "endif")
_DIRECTIVES = (*_OPENING, *_CONTINUING, "define", "undef", "include", "error", "pragma")
_SELECTORS = re.compile(r"\bcase\b[^:{]*")  # A colon may follow them, though they declare nothing.
_DECLARED = re.compile(r"\b(?:const|override|alias|var|let|fn|struct)\s+(\w+)|(\w+)\s*:")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*[a-z]", re.MULTILINE)
_VALUE_OF = re.compile(r"#\{(\w+)\}|#(\w+)")


def wgsl_text(source: Source) -> SourceText:
    """Return plain WGSL."""
    source = absorb_options(source)
    whole = main_text(source)
    # A WESL shader has no directives, but may have `#NAME` in it.
    if is_wesl(whole.text) and not _DIRECTIVE.search(without_comments(whole.text)):
        whole = linked(whole, source)
    if source.defines or "#" in whole.text:
        shadowed = shadowed_defines(source, whole)
        defines = [(name, value) for name, value in source.defines if name not in shadowed]
        if defines or "#" in without_comments(whole.text):
            whole = from_lines(whole.path, _WgslPreprocessor(source, defines).lines_of(whole, 0))
    return whole


def shadowed_defines(source: Source, whole: SourceText) -> dict[str, int]:
    """Return the defines that a file without directives declares itself, and where.

    They are left alone, since they are meant for the same kernel in another language.
    """
    if not source.defines or "#" in (code := without_comments(whole.text)):
        return {}
    code = _SELECTORS.sub(lambda match: ";" * len(match[0]), code)
    declared = {match[1] or match[2]: match.start() for match in _DECLARED.finditer(code)}
    return {name: declared[name] for name, _ in source.defines if name in declared}


@dataclass(slots=True)
class _Draft:
    """A file, and the changes to it. No change moves a line."""

    file: SourceText
    code: str  # Without comments.
    edits: dict[int, tuple[int, str]] = field(default_factory=dict)  # By start: the end, and the new text.
    included: dict[int, list[tuple[str, Origin]]] = field(default_factory=dict)  # By the line before.
    opened: list[tuple[Token, bool]] = field(default_factory=list)  # Each `#if`, and if it had its `#else`.

    def error(self, message: str, at: Token) -> CompileError:
        return CompileError([self.file.problem_at(message, at.start)])

    def replace(self, start: int, end: int, text: str = "") -> None:
        gap = blank(self.code[start:end])
        self.edits[start] = end, text + "\n" * gap.count("\n") if text else gap

    def lines(self) -> Iterator[tuple[str, Origin]]:
        pieces, done = [], 0
        for start, (end, text) in sorted(self.edits.items()):
            pieces += [self.code[done:start], text]
            done = end
        for number, line in enumerate("".join([*pieces, self.code[done:]]).split("\n"), 1):
            yield line, self.file.origin(number)
            yield from self.included.get(number, ())


class _WgslPreprocessor(Preprocessor):
    _counts_arguments = True

    def __init__(self, source: Source, defines: list[tuple[str, str]]) -> None:
        super().__init__({})
        for name, value in defines:
            self._obey("define", tokenize(f"{name} {value}"))
        self._given = set(self._macros)
        self._source = source
        self._once: set[Path] = set()
        self._room = 2 * MAX_KERNEL_BYTES

    def lines_of(self, file: SourceText, depth: int) -> list[tuple[str, Origin]]:
        draft = _Draft(file, without_comments(file.text))
        waiting: list[Token] = []
        for line in logical_lines(draft.code):
            is_directive = line[0].text == "#" and not self._starts_with_value(line)
            if self._active() and not is_directive:
                waiting += line
                continue
            self._replace_macros(draft, waiting)
            waiting = []
            draft.replace(line[0].start, line[-1].end)
            if is_directive and len(line) > 1:
                try:
                    self._follow(draft, line, depth)
                except UnreadableError as error:
                    raise draft.error(f"#{line[1].text} cannot be evaluated: {error}", line[0]) from None
        self._replace_macros(draft, waiting)
        if draft.opened:
            raise draft.error("this condition has no #endif", draft.opened[-1][0])
        return list(draft.lines())

    def _starts_with_value(self, line: Tokens) -> bool:
        word = line[1].text if len(line) > 1 else ""
        return word == "{" or (word in self._macros and word not in _DIRECTIVES)

    def _follow(self, draft: _Draft, line: Tokens, depth: int) -> None:
        mark, keyword, operands = line[0], line[1].text, line[2:]
        if keyword == "else" and operands and operands[0].text in _OPENING:
            keyword, operands = f"el{operands[0].text}", operands[1:]
        if keyword in _OPENING:
            draft.opened.append((mark, False))
            self._obey(keyword, operands)
        elif keyword in _CONTINUING:
            if not draft.opened or (draft.opened[-1][1] and keyword != "endif"):
                raise draft.error(
                    f"this #{keyword} {'follows an #else' if draft.opened else 'has no #if'}", mark
                )
            opening, _ = draft.opened.pop()
            draft.opened += [] if keyword == "endif" else [(opening, keyword == "else")]
            self._obey(keyword, operands)
        elif not self._active():
            return
        elif keyword in ("define", "undef"):
            if not operands or not is_name(operands[0].text):
                raise draft.error(f"#{keyword} needs a macro's name", mark)
            if operands[0].text not in self._given:
                self._obey(keyword, operands)
        elif keyword == "include":
            self._include(draft, line, depth)
        elif keyword == "pragma":
            if [each.text for each in operands] == ["once"]:
                self._once.add(draft.file.origin(draft.file.line_at(mark.start)).path.resolve())
        elif keyword == "error":
            raise draft.error(" ".join(draft.code[mark.start : line[-1].end].split()), mark)
        elif keyword == "version":
            raise draft.error("this is GLSL, not WGSL; a GLSL file ends in .comp", mark)
        elif keyword == "import":
            raise draft.error(
                "#import is not followed; write WESL's import, or link it in `preprocess`", mark
            )
        elif keyword != "define_import_path":
            raise draft.error(f"#{keyword} is not a directive.{suggestion(keyword, _DIRECTIVES)}", mark)

    def _holds(self, keyword: str, operands: Tokens) -> bool:
        """No compiler comes after this, so a condition that cannot be read is an error."""
        if keyword != "if":
            if not operands:
                raise UnreadableError("it needs a macro's name")
            return super()._holds(keyword, operands)
        texts = ["", "", *(token.text for token in operands)]
        flags = [
            token._replace(text="1")
            if (macro := self._macros.get(token.text))
            and not macro.body
            and "defined" not in texts[at : at + 2]
            else token
            for at, token in enumerate(operands)
        ]
        return self._value(flags)

    def _include(self, draft: _Draft, line: Tokens, depth: int) -> None:
        mark = line[0]
        computed = "".join(token.text for token in self._expand(line[2:], 0))
        header = header_at(draft.code[line[1].end : line[-1].end]) or header_at(computed)
        if not header:
            raise draft.error("#include needs a file's name in quotes", mark)
        number = draft.file.line_at(mark.start)
        if not (path := find_header(header, draft.file.origin(number).path, self._source)):
            raise draft.error(f"'{header.name}' is not found; `include` names more folders to search", mark)
        if path.resolve() in self._once:
            return
        file = included_text(path, self._source)
        self._room -= len(file.text) + 4096  # Many small files take long too.
        if depth >= MAX_NESTING or self._room < 0:
            raise draft.error("the includes go on without end; is an include guard missing?", mark)
        draft.included[number] = self.lines_of(file, depth + 1)

    def _replace_macros(self, draft: _Draft, tokens: list[Token]) -> None:
        tokens = list(self._without_values(draft, tokens))
        try:
            expanded = self._expand(tokens, 0)
        except UnreadableError as error:
            raise draft.error(str(error), self._last_use) from None
        kept = {token.start for token in expanded if not token.hidden}
        made: defaultdict[int, list[str]] = defaultdict(list)
        for token in expanded:
            made[token.start].append(token.text)
        for token in tokens:
            if token.start not in kept:
                draft.replace(token.start, token.end, f" {' '.join(made[token.start])} ")

    def _without_values(self, draft: _Draft, tokens: list[Token]) -> Iterator[Token]:
        """`#{NAME}` is replaced as text, so that a suffix may follow it."""
        done = 0
        for token in tokens:
            if token.text == "#" and (match := _VALUE_OF.match(draft.code, token.start)):
                name, done = match[1] or match[2], match.end()
                if name not in self._macros:
                    raise draft.error(f"{name} has no value; give it in `defines`", token)
                value = self._expand([token._replace(text=name)], 0)
                draft.replace(token.start, done, " ".join(each.text for each in value))
            elif token.start >= done:
                yield token
