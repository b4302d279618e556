"""The synthetic circuit. It draws from `RandomState`, whose streams NumPy keeps the same for ever."""

import threading

import numpy as np

from gpuwatch.circuits.model import Circuit
from gpuwatch.errors import InputError
from gpuwatch.limits import MAX_CIRCUIT_NEURONS

_NEIGHBOURS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
_FAN_OUT = len(_NEIGHBOURS) + 1
_WEIGHT_RANGE = (0.1, 0.4)
_own = threading.local()


def synthetic(neurons: int = 256, seed: int = 42) -> Circuit:
    """A ring on which each neuron sends to four neighbours on each side and to one random target."""
    if not 1 <= neurons <= MAX_CIRCUIT_NEURONS:
        raise InputError(f"a synthetic circuit has 1 to {MAX_CIRCUIT_NEURONS:,} neurons, not {neurons:,}")
    random = _seeded(seed)
    senders = np.arange(neurons, dtype=np.int64)
    receivers = np.empty((_FAN_OUT, neurons), np.int64)
    receivers[:-1] = (senders + _NEIGHBOURS[:, None]) % neurons
    receivers[-1] = random.randint(neurons, size=neurons, dtype=np.int64)
    pairs = (receivers << 32 | senders)[receivers != senders]
    pairs.sort(kind="stable")  # It merges the runs that are in order already, which most are.
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return Circuit(
        row_offsets=np.append(0, np.bincount(pairs >> 32, minlength=neurons).cumsum()).astype(np.int32),
        col_indices=(pairs & 0xFFFFFFFF).astype(np.int32),
        weights=random.uniform(*_WEIGHT_RANGE, len(pairs)).astype(np.float32),
        neuron_ids=senders,
    )


def _seeded(seed: int) -> np.random.RandomState:
    """Making a RandomState takes longer than making a small circuit, so each thread reuses one."""
    if not hasattr(_own, "random"):
        _own.random = np.random.RandomState()
    random: np.random.RandomState = _own.random
    random.seed(seed)
    return random
