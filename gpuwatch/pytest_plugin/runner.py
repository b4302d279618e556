"""The options and the one engine of a pytest run."""

from collections.abc import Callable, Iterable
from contextlib import chdir
from dataclasses import replace
from typing import Any

import click
import pytest

from gpuwatch.cards.health import without_kernel_xids
from gpuwatch.cli.run_options import run_options
from gpuwatch.engine.api import require_same, target_of
from gpuwatch.engine.engine import Engine
from gpuwatch.engine.events import Event, Notice
from gpuwatch.engine.options import RunOptions
from gpuwatch.engine.planning.collector import Catalog
from gpuwatch.engine.planning.plan import check_applicable
from gpuwatch.errors import InputError
from gpuwatch.session.session import Session
from gpuwatch.workloads.spec import WorkloadSpec


class Runner:
    def __init__(self, config: pytest.Config) -> None:
        self._folder = config.invocation_params.dir  # A fixture may leave it, but repeat commands start here.
        self._engine = Engine()  # It starts workers only when asked for something.
        self._checked = False
        config.add_cleanup(lambda: self._engine.close())
        with chdir(self._folder):
            self._options = _parsed(config.option.gpuwatch or [])

    def run(
        self, workload: Callable[..., None] | str, spec: WorkloadSpec, selected: Iterable[WorkloadSpec]
    ) -> tuple[Session, list[str]]:
        """Return the session of one of the `selected` workloads, and the engine's notices."""
        notices: list[str] = []

        def listen(event: Event) -> None:
            if isinstance(event, Notice):
                notices.append(event.message)

        try:
            with chdir(self._folder):
                if not self._checked:
                    check_applicable(self._options, Catalog(list(selected)))
                    self._checked = True
                plan = self._engine.plan(_for_workload(self._options, target_of(workload), spec), listen)
                if callable(workload):
                    require_same(workload, plan.catalog)
                session = self._engine.run(plan, listen)
        except InputError:
            raise
        except BaseException:  # Such as another plugin's timeout. The workers may be in mid-case.
            self._engine.close()
            self._engine = Engine()
            raise
        # Under xdist, one test's crash is an Xid during every other test.
        if (telemetry := without_kernel_xids(session.telemetry)) != session.telemetry:
            notices.append("The card raised an Xid, as when a kernel of this or another test faults.")
        return replace(session, telemetry=telemetry), notices


_RUNNER = pytest.StashKey[Runner]()


def runner_of(config: pytest.Config) -> Runner:
    if _RUNNER not in config.stash:
        config.stash[_RUNNER] = Runner(config)
    return config.stash[_RUNNER]


def _parsed(words: list[str]) -> RunOptions:
    """Read flags, GPUWATCH_ variables and pyproject.toml as `gpuwatch run` does."""

    @click.command()
    @run_options
    def command(options: RunOptions, **_: Any) -> RunOptions:
        return options

    try:
        options: RunOptions = command.main(list(words), "pytest", standalone_mode=False)
    except click.ClickException as error:
        raise pytest.UsageError(error.format_message().replace("'--", "'--gw-")) from None
    except InputError as error:
        raise pytest.UsageError(f"gpuwatch: {error}") from None
    # Each test has a session of its own, and nobody wants hundreds unasked.
    return (
        options if any(word.startswith("--sessions=") for word in words) else replace(options, sessions=None)
    )


def _for_workload(options: RunOptions, target: str, spec: WorkloadSpec) -> RunOptions:
    """Leave out what is meant for other workloads of the run."""
    return replace(
        options,
        targets=(target,),
        params={name: values for name, values in options.params.items() if name in spec.params},
        dims={name: sizes for name, sizes in options.dims.items() if name in spec.dims},
        circuit=options.circuit if spec.circuit else None,
    )
