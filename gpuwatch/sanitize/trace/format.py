"""What an instrumented shader writes, and the tables that give it meaning.

An instrumenter returns an `Instrumented`; `runner.check` runs it and has the trace judged. The shader gains
one storage buffer, a flat array of 32-bit words, in four parts. `Instrumented` says where each starts.

1. The header: `COUNT`, which starts at 0, and the words that the host sets.
2. Three words for each variable, which the host sets. `BYTES` is a buffer's exact size. If `TRACED` is 0,
   nothing can be wrong with the order of its accesses, and the shader may leave out their records.
3. Four words for each site, (hits, index, invocation, length), in which the kinds in `FAULTS` are counted:

       if (atomicAdd(hits, 1) == 0) { write the other three }

4. The records of all other kinds, four words each, (site, address, invocation, value):

       slot = atomicAdd(COUNT, 1); if (slot < CAPACITY) { write the record } else { record no more }

   So the records are in each invocation's program order, and a trace that was cut is a true prefix.

A site is its position in `Instrumented.sites`. The invocation is `group * threads in a group + local index`,
both counted with x fastest. The address is a byte offset within the variable.

| Kind | Recorded | Address | Value |
|---|---|---|---|
| read | before it | yes | 0 |
| write | before it | yes | a hash of what is written, so that writes of one value are told apart |
| atomic_read, atomic_write, atomic_update | before it | yes | 0, or if the site `counts`, what it returned |
| barrier | before it | 0 | 0, or a number that tells the function's callers apart |
| subgroup_barrier | before it | the subgroup | the clock: 1 + the largest clock of those taking part |
| fence | after it | 0 | 0 |
| index | if out of range | the index, and in place of the value the array's length | |
| unwritten | if it is a read of private memory that was not written | yes | 0 |

An `atomic_write` or `atomic_update` whose site names its `operation` has its operand as the value.

An access with an index out of range is clamped, and leaves no record but its `index` fault. An atomic that
repeats the invocation's last record, as in a spin, may be left out, unless it is an update that `counts`.

An unwritten value is a defect only if it changes a result. To find that out, the shader starts each variable
that is not `initialized` as zeros, or if its `FILLED` is set, with `FILL_INT` in every integer (cut to its
width, or sign-extended), its lowest bit in every boolean, and the float32 `FILL_FLOAT` in every float. The
host fills buffers. Such a value may be a loop's bound, so an instrumenter should end an invocation's loops
after `FUEL` iterations in all, and then set `EXHAUSTED`. `ZERO` is a 0 that no compiler can fold.
"""

from dataclasses import dataclass
from typing import Literal

from gpuwatch.model.findings import Location
from gpuwatch.reflect.interface import Type
from gpuwatch.sanitize.defects import Action
from gpuwatch.workloads.kernel import Source

COUNT, CAPACITY, FILL_INT, FILL_FLOAT, FUEL, EXHAUSTED, ZERO = range(7)
HEADER_WORDS = 8
BYTES, TRACED, FILLED = range(3)
VARIABLE_WORDS = 3
HITS = 0
SITE, ADDRESS, INVOCATION, VALUE = range(4)
RECORD_WORDS = 4

Space = Literal["shared", "global", "private"]
Scope = Literal["subgroup", "group", "device"]
Kind = Literal[
    "read",
    "write",
    "atomic_read",
    "atomic_write",
    "atomic_update",
    "barrier",
    "subgroup_barrier",
    "fence",
    "index",
    "unwritten",
]
Operation = Literal["", "store", "add", "sub", "xor", "and", "or", "min", "max"]
FAULTS: tuple[Kind, ...] = ("index", "unwritten")
WRITES: tuple[Kind, ...] = ("write", "atomic_write", "atomic_update")


@dataclass(frozen=True, slots=True)
class Variable:
    name: str  # Empty for a block whose members the code names directly.
    space: Space
    type: Type  # Its layout, by which an address is named. For a buffer, the whole block.
    binding: tuple[int, int] | None = None  # Of a buffer. Variables with the same one share their bytes.
    initialized: bool = False  # The language gives it a value, as WGSL does. Buffers are the host's business.


@dataclass(frozen=True, slots=True)
class Site:
    """One thing that is recorded at one place in the shader."""

    kind: Kind
    location: Location  # See `defects.locate`.
    variable: int = -1  # Its position in `Instrumented.variables`.
    # The bytes that an access touches, each (offset from the address, length): a whole value has no padding.
    pieces: tuple[tuple[int, int], ...] = ((0, 4),)
    orders: frozenset[Space] = frozenset()  # The memory that a barrier or a fence orders,
    scope: Scope = "device"  # and among whom. For an atomic, among whom it is atomic.
    coherent: bool = True  # Whether a fence lets other groups see this access.
    observed: bool = True  # Whether the code uses what an atomic returns.
    counts: bool = False  # The atomic reads its word or raises it, so what it returns gives its turn.
    compares: bool = False  # The atomic is a compare-and-swap, a minimum or a maximum.
    operation: Operation = ""  # Of an atomic on a 32-bit integer, where a language has no plain access to it.
    collects: bool = False  # The atomic is a load whose value only goes into a buffer, and steers nothing.
    action: Action = "read"  # For an `index`: what the access does,
    array: str = ""  # what is indexed, if not the variable itself, as in "tile[…]",
    signed: bool = False  # and whether the index is. Likewise the integer of an `operation`.


@dataclass(frozen=True, slots=True)
class Instrumented:
    source: Source  # Compiles to the instrumented shader, whose other bindings are the original's.
    binding: tuple[int, int]  # Of the trace.
    variables: tuple[Variable, ...]
    sites: tuple[Site, ...]
    unchecked: tuple[str, ...] = ()  # A sentence for each thing in the shader that could not be followed.

    @property
    def faults_at(self) -> int:
        return faults_at(len(self.variables))

    @property
    def records_at(self) -> int:
        return self.faults_at + RECORD_WORDS * len(self.sites)


def variable_at(number: int) -> int:
    """Return the position of a variable's first word."""
    return HEADER_WORDS + VARIABLE_WORDS * number


def faults_at(variables: int) -> int:
    return -(-variable_at(variables) // RECORD_WORDS) * RECORD_WORDS
