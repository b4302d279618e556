"""Making one WGSL module of a shader and the declarations that it imports."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpuwatch.errors import suggestion
from gpuwatch.limits import MAX_NESTING
from gpuwatch.reflect.c_family.headers import absorb_options
from gpuwatch.reflect.problems import CompileError
from gpuwatch.reflect.source.assembly import included_text, main_text
from gpuwatch.reflect.source.text import Origin, SourceText, from_lines
from gpuwatch.reflect.wgsl.tokens import without_comments
from gpuwatch.reflect.wgsl.wesl.modules import Item, Module, Use
from gpuwatch.workloads.kernel import Source

_WESL = re.compile(r"::|@(?:if|elif|else)\b")
_ENDINGS = (".wesl", ".wgsl")
_ROOTS = ("src", "shaders")
_DIRECTIVES = ("enable", "requires", "diagnostic")


def is_wesl(text: str) -> bool:
    return bool(_WESL.search(text) and _WESL.search(without_comments(text)))


def linked(shader: SourceText, source: Source) -> SourceText:
    return _Linker(source).link(shader)


def module_files(source: Source) -> list[Path]:
    """Return the modules that a shader imports, and the places where they are sought in vain."""
    linker = _Linker(absorb_options(source))
    with suppress(CompileError):
        if is_wesl((shader := main_text(source)).text):
            linker.link(shader)
    return list(linker.modules)


class _Linker:
    def __init__(self, source: Source) -> None:
        self.modules: dict[Path, Module | None] = {}
        self._source = source
        self._defines = dict(source.defines)

    def link(self, shader: SourceText) -> SourceText:
        root = self.modules[shader.path] = Module(shader, self._defines)
        meanings: dict[Item, dict[Use, Item | str | None]] = {}
        items = list(root.items)
        for item in items:  # It grows.
            if item not in meanings:
                local = item.locals()
                meanings[item] = {use: self._meaning(item, use, local) for use in item.uses()}
                items += [each for each in meanings[item].values() if isinstance(each, Item)]
                items += [each for each in item.module.items if each.keyword == "enable"]
        names = _names(meanings)
        lines: list[tuple[str, Origin]] = []
        for item in sorted(meanings, key=lambda each: each.keyword not in _DIRECTIVES):
            found = meanings[item].items()
            lines += _lines(item, {use: names[it] if isinstance(it, Item) else it for use, it in found if it})
        return from_lines(shader.path, lines)

    def _meaning(self, item: Item, use: Use, local: set[str]) -> Item | str | None:
        """Return a declaration or a constant's value. A local that hides a declaration is renamed with it."""
        module, (name, *more) = item.module, use.path
        if not more and name not in module.declared and name not in module.imports:
            return None
        try:
            return self._resolve(module, use, 0)
        except CompileError:
            if more or name not in local:
                raise
        return None

    def _resolve(self, module: Module, use: Use, depth: int) -> Item | str:
        path = use.path
        if len(path) == 1 and path[0] in module.declared:
            return module.declared[path[0]]
        if imported := module.imports.get(path[0]):
            path, use = (*imported.path, *path[1:]), use if path[1:] else imported
        *folders, name = path
        if folders == ["constants"] and name in self._defines:
            return f" {self._defines[name]}"  # Or its sign could join an operator.
        home = next(filter(None, map(self._module, self._places(module.file.path, folders))), None)
        if not home:
            remedy = (
                f"give {name} in `defines`" if folders == ["constants"] else "`include` names more folders"
            )
            raise module.error(f"the module {'::'.join(folders) or name} is not found; {remedy}", use.start)
        if name not in home.declared and (name not in home.imports or depth > MAX_NESTING):
            message = f"{home.file.path.name} declares no '{name}' with these defines."
            raise module.error(message + suggestion(name, home.declared), use.start)
        return self._resolve(home, use._replace(path=(name,)), depth + 1)

    def _places(self, importer: Path, path: list[str]) -> Iterator[Path]:
        """A package starts at the nearest `src` or `shaders` folder, or else beside the shader."""
        if not path:
            return
        near = (each for each in importer.parents if each.name in _ROOTS or each in self._source.include)
        root = next(near, self._source.path.parent)
        if path[0] == "package":
            stems = [each.joinpath(*path[1:] or path) for each in (root, self._source.path.parent)]
        elif path[0] == "super":
            steps = (".." if each == "super" else each for each in path)
            stems = [Path(os.path.normpath(importer.joinpath(*steps)))]
        else:  # A crate's siblings are packages too.
            folders = (*self._source.include, root.parent.parent)
            stems = [each.joinpath(path[0], inner, *path[1:]) for each in folders for inner in (*_ROOTS, "")]
        yield from (Path(f"{stem}{ending}") for stem in stems for ending in _ENDINGS)

    def _module(self, path: Path) -> Module | None:
        if path not in self.modules:
            self.modules[path] = None
            if os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on an overlong name.)
                self.modules[path] = Module(included_text(path, self._source), self._defines)
        return self.modules[path]


def _names(meanings: dict[Item, dict[Use, Item | str | None]]) -> dict[Item, str]:
    """A declaration keeps its name, by which a launch may know it, unless that would change a meaning."""
    words, clashing = set(), set()
    for item, uses in meanings.items():
        unresolved = {use.path[0] for use, meaning in uses.items() if meaning is None}
        reached = {meaning.name for meaning in uses.values() if isinstance(meaning, Item)}
        clashing |= (unresolved - item.locals()) | (unresolved & reached)  # Built-ins, and hiding locals.
        words |= unresolved | reached
    names: dict[Item, str] = {}
    owners: dict[str, Module] = {}
    for number, item in enumerate(meanings):
        name = item.name
        if name in clashing or owners.setdefault(name, item.module) is not item.module:
            name = f"{name}_{number}"
            while name in words:
                name += "_"
        names[item] = name
    return names


def _lines(item: Item, renamed: dict[Use, str]) -> Iterator[tuple[str, Origin]]:
    file = item.module.file
    by_start = {use.start: (use.end, name) for use, name in renamed.items()}
    lines: defaultdict[int, str] = defaultdict(str)
    done = item.tokens[0].start
    line = file.line_at(done)
    for token in item.tokens:
        if token.start >= done:
            end, text = by_start.get(token.start, (token.end, token.text))
            line += file.text.count("\n", done, token.start)
            lines[line] += " " * (token.start > done) + text
            line, done = line + file.text.count("\n", token.start, end), end
    return ((text, file.origin(number)) for number, text in lines.items())
