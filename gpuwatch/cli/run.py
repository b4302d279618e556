"""`gpuwatch run`."""

import gc
import threading

import click

from gpuwatch.cli.common import Exit
from gpuwatch.cli.run_options import quiet_option, run_options
from gpuwatch.engine.options import RunOptions

_EXAMPLES = """\b
Examples:
  gpuwatch run                                  every built-in workload
  gpuwatch run matmul --device cuda --size 4k
  gpuwatch run kernels.py::blur --watch
  gpuwatch run tests/ --require-gpu --junit gpu.xml
  gpuwatch run memory --soak 10m

\b
Exit status: 0 passed; 1 a case or a card failed; 2 bad usage or input;
3 incomplete, or nothing was validated; 130 interrupted.
"""


@click.command("run", epilog=_EXAMPLES, short_help="Run workloads without the terminal UI.")
@run_options
@quiet_option
def command(options: RunOptions, watch: bool, quiet: bool) -> Exit:
    """Run workloads and judge their results.

    A TARGET is a built-in's name, FILE.py, FILE.py::name or a folder. None means every built-in but burn.
    """
    from gpuwatch.engine.report_copies import withdraw_copies

    withdraw_copies(options)  # Before the slow imports.
    gc.set_threshold(20_000)  # Modules and results stay to the end, so most collections would find nothing.
    from gpuwatch.cli import live
    from gpuwatch.engine import watching
    from gpuwatch.engine.cluster.choice import engine_for

    display = live.Live(quiet)
    with live.interruptible(), engine_for(options) as engine:
        with display.showing():
            plan = engine.plan(options, display)
        session, status = display.run(engine, plan)
        if watch:
            with display.showing():
                watching.watch(engine, plan, session, threading.Event(), display)
    return status
