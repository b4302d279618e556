"""Running the application so that, however it ends, what finished is saved and no worker is left."""

import gc
import os
import select
import signal
import sys
import threading
from pathlib import Path

from gpuwatch.tui.app import INTERRUPTED, Gpuwatch


def launch(app: Gpuwatch) -> tuple[int, Path | None]:
    """Return the exit status, and the last report that was saved."""

    def interrupt(*_: object) -> None:
        app.post(lambda: app.leave(INTERRUPTED))

    def abandon() -> None:
        # With the terminal gone, Textual blocks for good on its next writes, so it cannot be asked to exit.
        app.controller.close()
        os._exit(INTERRUPTED)

    def hang_up(*_: object) -> None:
        if _terminal_gone(0):
            threading.Thread(target=abandon).start()
        else:
            interrupt()

    def await_hang_up() -> None:
        # Only a shell that passes SIGHUP on would tell us otherwise.
        if _terminal_gone(None):
            abandon()

    signal.signal(signal.SIGINT, lambda *_: None if app.editing else interrupt())
    signal.signal(signal.SIGTERM, interrupt)
    if sys.platform != "win32":
        from gpuwatch.tui.driver import PromptDriver

        app.driver_class = PromptDriver
        signal.signal(signal.SIGHUP, hang_up)
        threading.Thread(target=await_hang_up, daemon=True).start()
    # Young collections are kept short, and full ones rare.
    gc.set_threshold(2000, 3, 300)
    # A key passes through three threads, and each would wait this long for one that is busy.
    sys.setswitchinterval(0.001)
    try:
        app.run()
    finally:
        app.controller.close()
    return app.return_code or 0, app.controller.report


def _terminal_gone(wait_ms: int | None) -> bool:
    try:
        poller = select.poll()
        poller.register(0, 0)
        if any(flags & select.POLLHUP for _, flags in poller.poll(wait_ms)):
            return True
    except (AttributeError, OSError):  # Not every system can poll a terminal.
        pass
    return not os.isatty(0)
