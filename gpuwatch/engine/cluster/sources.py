"""Sending the nodes the files that workloads rest on, and laying them out there as they lie on the head."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpuwatch.errors import InputError
from gpuwatch.paths import is_own, located, portable
from gpuwatch.text import format_bytes
from gpuwatch.workloads.errors import is_library

_MOST_BYTES = 2 << 30
_LARGE_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class Shipment:
    folder: tuple[str, ...]  # The parts of the head's working directory, from which the names count.
    search_path: tuple[str, ...]  # Where the head's Python finds modules that are not installed.
    files: dict[str, tuple[bytes, int]] = field(default_factory=dict)  # With their permissions.
    folders: tuple[str, ...] = ()  # Those into which workloads write.


def present_files(names: Iterable[str]) -> set[str]:
    """Those of the names that are the user's files, and can be read here."""
    return {
        name
        for name in names
        if not is_own(name) and os.path.isfile(path := located(name)) and os.access(path, os.R_OK)  # noqa: PTH113
    }


def to_send_first(read: Iterable[str], essential: Iterable[str]) -> set[str]:
    """If not all fit, large files wait until a node lacks them, as they may be named by absolute paths."""
    essential = present_files(essential)
    sizes = {name: located(name).stat().st_size for name in present_files(read) | essential}
    fit = sum(sizes.values()) <= _MOST_BYTES
    return essential | {name for name, size in sizes.items() if fit or size <= _LARGE_BYTES}


def pack(read: Iterable[str], written: Iterable[str] = ()) -> Shipment:
    paths = {name: located(name) for name in sorted(present_files(read))}
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    if sum(sizes.values()) > _MOST_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"the workloads read more than the {format_bytes(_MOST_BYTES)} that is sent to nodes; "
            f"{largest} alone is {format_bytes(sizes[largest])}"
        )
    folders = {located(name).parent for name in written}
    return Shipment(
        Path.cwd().parts[1:],
        tuple(portable(entry) for entry in sys.path if not is_library(f"{Path(entry).absolute()}{os.sep}")),
        {name: (path.read_bytes(), path.stat().st_mode) for name, path in paths.items()},
        tuple(portable(folder) for folder in folders if folder.is_dir()),
    )


class Mirror:
    """A node's folder that stands for the head's root, so that every relative path means the same."""

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="gpuwatch-sources-")).resolve()
        self._search_path = list(sys.path)
        self._files: set[Path] = set()
        # It waits for this process to end, however that happens.
        self._remover = subprocess.Popen(
            ["/bin/sh", "-c", 'read _; rm -rf -- "$1"', "gpuwatch-guard", self.root],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def unpack(self, shipment: Shipment, *, adding: bool = False) -> None:
        """Make the head's folder the working directory. Unless `adding`, earlier files go."""
        folder = self.root.joinpath(*shipment.folder)
        folder.mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        sys.path[:] = [*(str(located(name)) for name in shipment.search_path), *self._search_path]
        files = {located(name): content for name, content in shipment.files.items()}
        for path in files.keys() & self._files if adding else self._files:
            path.unlink(missing_ok=True)
        self._files = files.keys() | (self._files if adding else ())
        for path in (*map(located, shipment.folders), *(path.parent for path in files)):
            if not path.is_relative_to(self.root):  # As from another drive.
                raise InputError(f"{path} cannot be reached from the working directory")
            path.mkdir(parents=True, exist_ok=True)
        for path, (content, mode) in files.items():
            path.write_bytes(content)
            path.chmod(mode & 0o700 | 0o600)

    def inside(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if located(name).is_relative_to(self.root)}

    def renamed(self, names: Iterable[str]) -> dict[str, str]:
        """Return what the head calls those files that a workload named by their absolute paths."""
        outside = {name: located(name) for name in names if name.startswith("../")}
        return {
            name: portable(self.root.joinpath(*path.parts[1:]))
            for name, path in outside.items()
            if not path.is_relative_to(self.root)
        }

    def as_on_the_head(self, text: bytes, renamed: Mapping[str, str]) -> bytes:
        for name, heads_name in (*renamed.items(), (str(self.root), "")):
            text = text.replace(os.fsencode(name), os.fsencode(heads_name))
        return text

    def close(self) -> None:
        self._remover.communicate()
