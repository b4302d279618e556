"""Live readings of the host and the cards, whether or not anything runs."""

from collections import deque
from collections.abc import Sequence

from gpuwatch.devices.telemetry.sampler import Sampler
from gpuwatch.model.devices import DeviceInfo, Reading
from gpuwatch.tui.state.task import Front

_SAMPLE_SECONDS, _KEPT_SAMPLES = 2.0, 16


class Sensors:
    def __init__(self, front: Front) -> None:
        self.readings: list[Reading] = []
        self._front = front
        self._sampler: Sampler | None = None

    def follow(self, devices: Sequence[DeviceInfo]) -> None:
        """Sample the host and these devices' cards from now on."""
        samples: deque[list[Reading]] = deque(maxlen=_KEPT_SAMPLES)
        first: list[list[Reading]] = []  # It stays, as ECC errors count from it.

        def sampled(readings: list[Reading]) -> None:
            if self._sampler and self._sampler.devices is devices:
                (samples if first else first).append(readings)
                self.readings = [reading for sample in (*first, *samples) for reading in sample]
                self._front.post(self._front.redraw)

        if self._sampler and self._sampler.devices != devices:
            self.close()
        # CPU load is measured between two samples, so even the first needs a short wait.
        self._sampler = self._sampler or Sampler(devices, sampled, _SAMPLE_SECONDS, first_after=0.3)

    def close(self) -> None:
        if self._sampler:
            self._sampler.close(wait=False)
            self._sampler = None
