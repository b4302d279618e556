"""When a screen is drawn: as soon as a change is whole."""

import asyncio
from typing import Any

from textual.screen import Screen
from textual.timer import Timer

# After a frame a timer sleeps for one or two periods. At Textual's own 60 Hz, what follows a key would wait.
_PERIOD = 0.002
_MOST_HOPS = 12


def frame_timer(screen: Screen[Any]) -> Timer:
    """It runs only while there is something to draw."""

    async def draw() -> None:
        nodes = screen.walk_children(with_self=True)
        for _ in range(_MOST_HOPS):  # Let the messages under way arrive, or one key would take two frames.
            if not any(node.message_queue_size for node in nodes):
                break
            await asyncio.sleep(0)
        screen._on_timer_update()

    return screen.set_interval(_PERIOD, draw, name="screen_update", pause=True)
