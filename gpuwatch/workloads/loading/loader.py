"""Loading workload files, so that each workload finds Python as it would if it ran alone.

A user's file and its helpers are executed afresh for each workload, and again in each run. Only one of
them is loaded at a time. The built-ins keep no state, and are loaded once.
"""

import decimal
import gc
import hashlib
import inspect
import os
import random
import sys
import time
import types
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gpuwatch.errors import suggestion
from gpuwatch.paths import SUITE, located, portable
from gpuwatch.workloads.digests import digests, unchanged
from gpuwatch.workloads.errors import SourceLine, WorkloadError, as_workload_error
from gpuwatch.workloads.loading.imports import Imports
from gpuwatch.workloads.loading.pytest_files import bound_to_classes, package_of
from gpuwatch.workloads.loading.torch_reset import reset_torch
from gpuwatch.workloads.workload import Workload, collecting

_LOAD_SECONDS = 60.0  # Importing a framework can take much of this.
_HEAVY_SECONDS = 0.1  # A file that took longer to load may hold much memory.
_replaced_streams: list[object] = []  # Collecting a wrapper around sys.stdout.buffer would close that.


@dataclass(slots=True)
class Loaded:
    file: str
    files: dict[str, str]
    workloads: dict[str, Workload] = field(default_factory=dict)
    imported: dict[str, str] = field(default_factory=dict)  # Other files' workloads: the file, by name.
    error: WorkloadError | None = None
    used_by: str | None = None
    heavy: bool = False


@dataclass(frozen=True, slots=True)
class _GoodLoad:
    """What it takes to go back to a file that cannot be executed twice in one process."""

    loaded: Loaded
    modules: dict[str, types.ModuleType]
    search_path: list[str]
    environment: dict[str, str]
    run: int


class Loader:
    def __init__(
        self,
        announce: Callable[[str, float, SourceLine], None],
        depends_on: Callable[[dict[str, str]], None] = lambda files: None,
    ) -> None:
        self._announce = announce
        self._imports = Imports(depends_on)
        self._search_path = list(sys.path)
        self._built_in: dict[str, Loaded] = {}
        self._good: dict[Path, _GoodLoad] = {}
        self._current: Loaded | None = None
        self._scope = ExitStack()
        self._run = 0

    @property
    def writes(self) -> int:
        """Rises whenever the user's Python may have changed a file, as one that generates a kernel does."""
        return self._imports.generation.writes

    @property
    def opened(self) -> list[str]:
        """The absolute paths that the current file's Python has tried to read, or has named to a program."""
        return self._imports.generation.read

    @property
    def written(self) -> set[str]:
        return self._imports.generation.written

    def rested_on(self, files: dict[str, str]) -> dict[str, str]:
        """Add the Python that has run so far, and replace what it generated, which no one saves."""
        files = files | (self._current.files if self._current else {})
        return self._imports.generation.traced(files)

    def refresh(self, search_path: list[str]) -> None:
        self.close()
        self._search_path = search_path
        self._run += 1
        self._imports.refresh()
        self._built_in = {
            file: loaded
            for file, loaded in self._built_in.items()
            if not loaded.error and unchanged(loaded.files)
        }

    def load(self, file: str, user: str | None = None) -> Loaded:
        """Return a file's workloads, untouched by any of them but the one named `user`."""
        current = self._current
        if not (current and current.file == file and (current.error or current.used_by in (None, user))):
            del current
            self.close()
            path = located(file)
            is_built_in = path.is_relative_to(SUITE)
            current = self._load_built_in(file, path) if is_built_in else self._load_users(file, path, user)
        self._current, current.used_by = current, user
        return current

    def workload(self, file: str, name: str) -> Workload:
        loaded = self.load(file, name)
        if loaded.error:
            raise loaded.error.with_traceback(None)
        if name not in loaded.workloads:
            message = f"there is no workload named '{name}'.{suggestion(name, loaded.workloads)}"
            raise WorkloadError(message, SourceLine(str(located(file)), None))
        return loaded.workloads[name]

    def close(self) -> None:
        """Put Python back as it was before the current file was loaded."""
        heavy = self._current is not None and self._current.heavy
        self._current = None
        self._scope.close()
        if heavy:
            gc.collect()  # A module and its functions hold each other.

    def _load_built_in(self, file: str, path: Path) -> Loaded:
        if file not in self._built_in:
            self._built_in[file] = Loaded(file, digests([path]))
            self._execute(self._built_in[file], lambda: compile(path.read_bytes(), path, "exec"))
        return self._built_in[file]

    def _load_users(self, file: str, path: Path, user: str | None) -> Loaded:
        good = self._good.get(path)
        again = good is not None and good.run == self._run
        # The other workloads need declaring only once, to see that the file is sound.
        only = user if again or (good and good.loaded.file == file and unchanged(good.loaded.files)) else None
        self._enter(path.parent)
        loaded = Loaded(file, self._imports.files)
        began = time.perf_counter()
        raised = self._execute(loaded, lambda: self._imports.code_of(str(path)), only)
        loaded.heavy = time.perf_counter() - began > _HEAVY_SECONDS
        if not (raised or again or only):
            modules = self._imports.own_modules()
            self._good[path] = _GoodLoad(loaded, modules, sys.path[:], dict(os.environ), self._run)
        # Some libraries refuse to register a name or to be configured a second time. In a later run,
        # another kind of error may rather mean that the file's data has changed.
        if not (raised and good and (again or isinstance(raised, RuntimeError))):
            return loaded
        if good.loaded.file != file or not unchanged(good.loaded.files):
            return loaded
        self._scope.close()
        self._enter(path.parent)
        sys.modules.update(good.modules)
        sys.path[:] = good.search_path
        os.environ.update(good.environment)
        self._imports.files = good.loaded.files
        return good.loaded

    def _enter(self, folder: Path) -> None:
        self._scope.enter_context(_restoring_settings())
        sys.path[:] = [str(folder), *self._search_path, str(package_of(folder)[1])]
        self._scope.enter_context(self._imports.following(folder))
        self._scope.callback(reset_torch)
        random.seed(0)
        np.random.seed(0)

    def _execute(
        self, loaded: Loaded, code: Callable[[], types.CodeType], only: str | None = None
    ) -> BaseException | None:
        """Fill in `loaded`, and return what the file raised."""
        path = located(loaded.file)
        place = SourceLine(str(path), None)
        self._announce(f"loading {path.name}", _LOAD_SECONDS, place)
        name = f"gpuwatch_workloads_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__, module.__package__ = str(path), package_of(path.parent)[0] or None
        try:
            with collecting(only and only.rpartition(".")[2]) as declared, chdir(Path.cwd()):
                exec(code(), module.__dict__)
            _sort_out(bound_to_classes(declared, module), module, loaded)
        except BaseException as error:
            loaded.workloads, loaded.error = {}, as_workload_error(error, place)
            return error
        return None


@contextmanager
def _restoring_settings() -> Iterator[None]:
    """Undo what a workload may set for the whole process."""
    search_path, environment, depth = sys.path[:], dict(os.environ), sys.getrecursionlimit()
    streams = sys.stdout, sys.stderr
    try:
        with warnings.catch_warnings(), np.errstate(), np.printoptions(), decimal.localcontext():
            yield
    finally:
        sys.path[:] = search_path
        sys.setrecursionlimit(depth)
        _replaced_streams.extend(each for each in (sys.stdout, sys.stderr) if each not in streams)
        sys.stdout, sys.stderr = streams
        if (now := dict(os.environ)) != environment:
            for name in now.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment.items() - now.items())


def _sort_out(declared: list[Workload], module: types.ModuleType, loaded: Loaded) -> None:
    """Keep the file's own workloads, and not those of another workload file that it imports."""
    for workload in declared:
        function, name = workload.function, workload.spec.name
        home = vars(sys.modules.get(function.__module__, module))
        if (
            workload.spec.origin.file != module.__file__
            and home is not vars(module)
            and _holds(home, workload)
        ):
            if _holds(vars(module), workload):
                loaded.imported[name] = portable(workload.spec.origin.file)
        elif name in loaded.workloads:
            remedy = "give a function that a factory makes its own __name__ before declaring it"
            message = f"there is already a workload named '{name}'"
            made = "<locals>" in getattr(function, "__qualname__", "")
            raise WorkloadError(f"{message}; {remedy}" if made else message, workload.place)
        else:
            loaded.workloads[name] = workload


def _holds(names: dict[str, object], workload: Workload) -> bool:
    bound = names.get(workload.spec.name)
    return callable(bound) and inspect.unwrap(bound) is inspect.unwrap(workload.function)
