"""The graph of what depends on what in a function, and what its callers need to know of it."""

from dataclasses import dataclass, field

from gpuwatch.reflect.wgsl.syntax import Declaration, Node


@dataclass(frozen=True, slots=True)
class Violation:
    call: Node  # Of the built-in function.
    in_operand: bool  # Its operand is not uniform, rather than the control flow.
    condition: Node | None  # Where threads first part. Those after it are not uniform only because of it.
    cause: Node  # The name or call whose value may differ.


@dataclass(eq=False, slots=True)
class Vertex:
    """A value, or a place in the control flow."""

    needs: list["Vertex"] = field(default_factory=list)  # It is uniform only if these are.
    cause: Node | None = None  # Set if it is not uniform in itself.
    condition: Node | None = None


@dataclass(frozen=True, slots=True)
class Dependence:
    """What something in a function depends on, in terms that its callers can follow."""

    inputs: list[int]  # Positions in: the control flow at the call, then each argument and its pointee.
    cause: Node | None
    condition: Node | None


@dataclass(frozen=True, slots=True)
class Summary:
    demands: dict[tuple[Node, bool], Dependence]  # By `Violation.call` and `in_operand`.
    result: Dependence
    pointees: dict[int, Dependence]  # What is left behind each pointer to a caller's variable.


@dataclass(frozen=True, slots=True)
class Reference:
    root: Declaration  # A variable, or a pointer parameter.
    address: Vertex
    whole: bool = True


Values = dict[Declaration, Vertex]  # Of the function's own variables, at one point.
