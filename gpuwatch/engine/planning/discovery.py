"""Listing devices, each API in a worker of its own, so that a broken driver costs only its API."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gpuwatch.apis import ALL_APIS, APIS, TORCH, api_named_by
from gpuwatch.devices.errors import DeviceError
from gpuwatch.engine.planning.collector import Catalog
from gpuwatch.engine.planning.selection import Inventory
from gpuwatch.engine.workers.pool import WorkerPool
from gpuwatch.engine.workers.process import Worker, WorkerLost
from gpuwatch.model.devices import DeviceInfo, Unavailable
from gpuwatch.worker.protocol import Discover
from gpuwatch.worker.results import host_name


class Discovery:
    """Each API is asked once."""

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._found: dict[str, list[DeviceInfo | Unavailable]] = {}
        self._asked: dict[str, Worker] = {}

    @property
    def pending(self) -> list[str]:
        """The APIs that were asked, and not yet heard."""
        return list(self._asked)

    def start(self, api: str) -> None:
        if api not in self._found and api not in self._asked:
            worker = self._pool.worker(api)
            worker.tell(Discover(api))
            self._asked[api] = worker

    def inventory(self, apis: Iterable[str]) -> Inventory:
        wanted = [api for api in ALL_APIS if api in set(apis)]
        if new := [api for api in wanted if api not in self._found]:
            with ThreadPoolExecutor(len(new)) as threads:
                try:
                    self._found.update(zip(new, threads.map(self._entries, new), strict=True))
                except KeyboardInterrupt:
                    self._pool.stopping.set()
                    raise
        entries = [entry for api in wanted for entry in self._found[api]]
        return Inventory(
            [entry for entry in entries if isinstance(entry, DeviceInfo)],
            [entry for entry in entries if isinstance(entry, Unavailable)],
        )

    def forget_failures(self) -> None:
        """Give a driver that failed another chance."""
        for api, entries in list(self._found.items()):
            if any(isinstance(entry, Unavailable) and entry.failed for entry in entries):
                del self._found[api]

    def _entries(self, api: str) -> list[DeviceInfo | Unavailable]:
        try:
            self.start(api)
            entries = self._asked.pop(api).reply()
        except (WorkerLost, DeviceError) as error:
            entries = [
                Unavailable(api, str(error), f"repair or remove the {api} driver that fails", failed=True)
            ]
        if not any(isinstance(entry, DeviceInfo) for entry in entries):
            self._pool.dismiss(api)
        return [replace(each, host=host_name()) if isinstance(each, DeviceInfo) else each for each in entries]


def apis_needed(catalog: Catalog, selectors: Sequence[str]) -> set[str]:
    """Loading a driver takes up to a second, so only those that could be used are loaded."""
    wanted = {api for workload in catalog.workloads for api in workload.apis or APIS}
    if not selectors:
        return wanted
    named = [api_named_by(selector) for selector in selectors]
    apis = {api for api in named if api} if all(named) else {*APIS, *filter(None, named)}
    return apis | (wanted & {TORCH} if "cuda" in apis else set())
