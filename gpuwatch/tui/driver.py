"""Textual's terminal driver, with a reader that does not keep a key waiting."""

import os
import select
from codecs import getincrementaldecoder

from textual import constants
from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.events import Key

from gpuwatch.tui.state.precedence import key_pressed

# Most terminals send Escape as the start of a sequence that never comes. Textual waits 100 ms for the rest.
_ESCAPE_SECONDS = 0.025


class PromptDriver(LinuxDriver):
    """The stock reader polls, and takes 200 ms to stop for an editor or at the end. This one is woken."""

    _stop: int | None = None  # Closing it wakes the reader.

    def start_application_mode(self) -> None:
        if "ESCDELAY" not in os.environ:
            constants.ESCAPE_DELAY = _ESCAPE_SECONDS  # type: ignore[misc]
        self._stopped, self._stop = os.pipe()
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def disable_input(self) -> None:
        if self._stop is not None:
            os.close(self._stop)
            self._stop = None
        super().disable_input()

    def run_input_thread(self) -> None:
        parser, decode = XTermParser(self._debug), getincrementaldecoder("utf-8")("replace").decode
        patience = None
        with os.fdopen(self._stopped, "rb") as stopped:
            while stopped not in (ready := select.select([self.fileno, stopped], [], [], patience)[0]):
                if ready and not (data := os.read(self.fileno, 4096)):
                    return
                text = decode(data) if ready else ""
                for message in parser.feed(text) if text else parser.tick():
                    if isinstance(message, Key):
                        key_pressed()  # The UI thread may be in mid-frame.
                    self.process_message(message)
                patience = constants.ESCAPE_DELAY if ready else None
