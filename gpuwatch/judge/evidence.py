"""What came back from a case's runs. It is data: judging it touches no device."""

from dataclasses import dataclass, field

from gpuwatch.devices.contract import Bytes
from gpuwatch.dtypes import Array
from gpuwatch.judge.poison import Frame, as_bytes, compacted
from gpuwatch.model.findings import Finding
from gpuwatch.workloads.buffers import Buffer, Part
from gpuwatch.workloads.kernel import Source
from gpuwatch.workloads.recording import Recording


@dataclass(slots=True)
class CallLog:
    """What was seen while a run's functions were called."""

    findings: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    narrow_types: dict[str, str] = field(default_factory=dict)  # By type: a clause that says what uses it.
    narrow_sums: str = ""  # A sentence, if a library may have added up in float16 or bfloat16.
    other_stream: bool = False  # Whether one was used, and held up.
    repeated: str = ""  # A sentence, if an autotuner's repeats of a kernel changed its result.
    kernel_files: dict[str, None] = field(default_factory=dict)  # Of the Triton kernels launched, in order.
    configurations: dict[str, None] = field(default_factory=dict)  # Those that autotuners chose, in order.


@dataclass(slots=True)
class Readback:
    contents: dict[Buffer, Array] = field(default_factory=dict)  # Snapshots, and buffers at the end.
    guards: dict[Buffer, tuple[Bytes, Bytes]] = field(default_factory=dict)  # In front and behind.
    padded: dict[Buffer, Bytes] = field(default_factory=dict)  # The whole data of those not contiguous.
    kernel_seconds: float = 0.0
    transfer_seconds: float = 0.0
    host_seconds: float = 0.0  # The whole run, by the host's clock.
    log: CallLog = field(default_factory=CallLog)
    copies: list[tuple[str, int, float]] = field(default_factory=list)  # Timed: direction, bytes, seconds.

    def bandwidths(self) -> dict[str, float]:
        """Gigabytes a second, by direction."""
        directions = {name: [copy for copy in self.copies if copy[0] == name] for name, _, _ in self.copies}
        return {
            name: round(sum(copy[1] for copy in own) / sum(copy[2] for copy in own) / 1e9, 3)
            for name, own in directions.items()
        }

    def expect_data(self, buffer: Buffer, frame: Frame, data: Bytes) -> None:
        """Note the array that a read will fill, which starts with the data of a buffer or a snapshot."""
        self.contents[buffer] = frame.contents(data)
        if buffer.placement:
            self.padded[buffer] = data

    def compact(self) -> None:
        """Make the contents contiguous, once the reads have run."""
        for buffer, array in self.contents.items():
            if buffer.origin.placement:
                self.contents[buffer] = compacted(array)

    @property
    def timed(self) -> bool:
        """No launch takes no time, so a clock that says so is a dummy, or too coarse to tell."""
        return self.kernel_seconds > 0

    @property
    def pace(self) -> float:
        """Seconds to allow for the launches, if they are made again."""
        return self.kernel_seconds if self.timed else self.host_seconds


@dataclass(frozen=True, slots=True)
class Launched:
    """A kernel that ran."""

    source: Source
    entry: str
    subgroup_width: int | None = None


@dataclass(frozen=True, slots=True)
class Filtering:
    axes: tuple[int, ...]  # Of the image's array, along which texels are blended.
    addresses: frozenset[str]


@dataclass(frozen=True, slots=True)
class Uses:
    """What one launch may do with its buffers."""

    read: frozenset[Buffer]
    written: frozenset[Buffer]
    filtered: dict[Buffer, Filtering]


@dataclass(slots=True)
class Evidence:
    recording: Recording
    frames: dict[Buffer, Frame]
    runs: tuple[Readback, Readback]
    calls: frozenset[str]  # The built-in functions that its shaders call.
    group_width: int | None  # Of the last launch, along x; unknown after a call.
    guards_only: Readback | None = None  # The run of that name, made only where `nans_untraced`.
    notes: list[Finding] = field(default_factory=list)  # What the worker found out about the runs.
    api: str = ""  # Of the device.
    kernels: tuple[Launched, ...] = ()
    uses: tuple[Uses, ...] = ()  # One for each dispatch, if the case has images.
    other_draws: dict[str, Array] = field(default_factory=dict)  # See the module of that name.
    _repeats: dict[Buffer, bool] = field(default_factory=dict, init=False)

    def repeats(self, buffer: Buffer) -> bool:
        """Whether both runs left the same bytes. If so, no poison is left in it or reached it."""
        if buffer not in self._repeats:
            first, second = (run.contents[buffer] for run in self.runs)
            self._repeats[buffer] = same_bytes(as_bytes(first), as_bytes(second))
        return self._repeats[buffer]

    @property
    def narrow_types(self) -> dict[str, str]:
        return self.runs[1].log.narrow_types | self.runs[0].log.narrow_types

    def values(self, part: Part, run: int) -> Array:
        return part.of(self.runs[run].contents[part.buffer])

    def seen(self, part: Part, run: int) -> Array:
        """Return its values as a kernel sees them, which for an image are not always those stored."""
        return part.buffer.decoded(self.values(part, run))


def same_bytes(first: Bytes, second: Bytes) -> bool:
    if first.size <= 1 << 16:
        return first.tobytes() == second.tobytes()
    step = 1 << 18  # Block by block, to stay in the cache.
    return all(
        first[start : start + step].tobytes() == second[start : start + step].tobytes()
        for start in range(0, first.size, step)
    )
