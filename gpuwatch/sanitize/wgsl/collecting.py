"""Finding the atomic loads that fetch a result, as opposed to those that wait, poll or seed."""

from collections.abc import Iterator

from gpuwatch.reflect.wgsl.program import Program
from gpuwatch.reflect.wgsl.statements import Assign, Block, If, Statement, expressions_of, statements_in
from gpuwatch.reflect.wgsl.syntax import Declaration, Node

_SINKS = ("atomicAdd", "atomicSub", "atomicStore")  # A minimum or a mask does not mind an early value.
_CONVERSIONS = ("f32", "f16", "i32", "u32")
_ARITHMETIC = ("+", "-", "*", "/")  # A shift or a mask may pick the thread's own part of a word.


def collecting_loads(program: Program, function: Declaration) -> set[Node]:
    """Return the calls of atomicLoad() whose value goes into a buffer, and decides nothing but that."""
    statements = list(statements_in(program.bodies[function]))
    written = {term for each in statements for term in _terms(_written(program, each))}
    guards = {
        node
        for each in statements
        if isinstance(each, If) and _only_writes(program, each)
        for condition in expressions_of(each)
        for node in _nodes(condition)
    }
    uses: dict[Declaration | None, set[Node]] = {}
    for node in (node for each in statements for root in expressions_of(each) for node in _nodes(root)):
        if node.kind == "name":
            uses.setdefault(program.meaning(node), set()).add(node)
    for each in reversed(statements):
        own = uses.get(each) if isinstance(each, Declaration) else None
        if isinstance(each, Declaration) and own and own & written and own - written <= guards:
            written.update(_terms(each.value))
    return {node for node in written if (node.kind, node.text) == ("call", "atomicLoad")}


def _written(program: Program, statement: Statement) -> Node | None:
    """Return the value that a statement stores in a buffer, or adds to it."""
    match statement:
        case Assign(Node() as target, _, value):
            pass
        case Node(arguments=(target, value)) if statement.text in _SINKS:
            pass
        case _:
            return None
    while target.kind in ("unary", "chain"):
        target = target.arguments[0]
    declared = program.meaning(target)
    return value if declared and declared.space[:1] == ("storage",) else None


def _only_writes(program: Program, choice: If) -> bool:
    inside = statements_in(Block([choice]))
    return all(isinstance(each, Block | If) or _written(program, each) for each in inside)


def _terms(value: Node | None) -> Iterator[Node]:
    """Yield what a value is computed from by plain arithmetic."""
    pending = [value] if value else []
    for node in pending:  # It grows.
        yield node
        is_sum = node.kind == "chain" and all(step.text in _ARITHMETIC for step in node.arguments[1:])
        if is_sum or node.kind == "step" or (node.kind == "call" and node.text in _CONVERSIONS):
            pending += node.arguments


def _nodes(root: Node) -> Iterator[Node]:
    pending = [root]
    for node in pending:  # It grows.
        yield node
        pending += node.arguments
