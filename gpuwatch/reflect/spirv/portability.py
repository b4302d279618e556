"""What is undefined in a valid module, or works only on some devices."""

from collections import defaultdict
from collections.abc import Iterator, Set
from typing import NamedTuple

from gpuwatch.reflect.problems import FLOORED_REMAINDER, PARTIAL_BALLOT
from gpuwatch.reflect.spirv.binary import Instruction, Tables, string
from gpuwatch.reflect.spirv.names import Decoration, Op
from gpuwatch.reflect.spirv.signs import REMAINDERS, Signs
from gpuwatch.reflect.spirv.values import Values, read_scalars

_BALLOT = 339
# Where instructions that can take a whole ballot have their operands that are ids.
_WHOLE_USES = {
    **dict.fromkeys((Op.FUNCTION_CALL, Op.PHI, Op.SELECT, 77, 80, 83, *range(124, 206)), slice(2, None)),
    **dict.fromkeys((Op.VECTOR_SHUFFLE, 82), slice(2, 4)),
    **dict.fromkeys((Op.EXT_INST, *range(336, 367)), slice(4, None)),
    Op.RETURN_VALUE: slice(1),
}
_SIGNED_REMAINDER = (
    "% is undefined if an operand is negative, as this one may be, and devices differ; "
    "use unsigned operands, or a - b * (a / b)"
)


class Remark(NamedTuple):
    kind: str
    message: str
    file: str = ""  # As the module's debug information has it, if there is any.
    line: int | None = None
    name: str = ""  # In place of a line, what is declared there.


def remarks(tables: Tables, specialized: Set[int | None], *, is_hlsl: bool = False) -> Iterator[Remark]:
    """`specialized` has the ids of the constants that are given a value."""
    values = Values(tables, read_scalars(tables), {})
    signs = Signs(tables, values)
    files = {
        operands[0]: string(operands[1:]) for opcode, operands in tables.declarations if opcode == Op.STRING
    }
    for body in tables.functions.values():
        narrow = _narrow_ballots(body, values)
        file, line = "", None
        for opcode, operands in body:
            if opcode == Op.LINE:
                file, line = files.get(operands[0], ""), operands[1]
            elif opcode in REMAINDERS and signs.is_doubtful(operands[2], operands[3]):
                yield Remark("signed_remainder", _SIGNED_REMAINDER, file, line)
            elif opcode == Op.F_MOD and is_hlsl:
                yield Remark("floored_remainder", FLOORED_REMAINDER, file, line)
            elif opcode == _BALLOT and operands[1] in narrow:
                yield Remark("partial_ballot", PARTIAL_BALLOT, file, line)
    yield from _conflicting_defaults(tables, values, specialized)


def _narrow_ballots(body: list[Instruction], values: Values) -> set[int]:
    """Return the ballots of which only the first word is used, directly or through a function's variables."""
    variables = {operands[1] for opcode, operands in body if opcode == Op.VARIABLE}
    holds: defaultdict[int, set[int]] = defaultdict(set)  # The ballots that a result or a variable may be.
    first, more = set[int](), set[int]()
    for opcode, operands in body:
        if opcode == _BALLOT:
            holds[operands[1]].add(operands[1])
        elif opcode == Op.STORE:
            (holds[operands[0]] if operands[0] in variables else more).update(holds[operands[1]])
        elif opcode == Op.LOAD:
            holds[operands[1]] |= holds[operands[2]]
        elif opcode in (Op.COMPOSITE_EXTRACT, Op.ACCESS_CHAIN) and len(operands) == 4:
            word = operands[3] if opcode == Op.COMPOSITE_EXTRACT else values.number(operands[3])
            (first if word == 0 else more).update(holds[operands[2]])
        elif opcode in _WHOLE_USES:
            more.update(*(holds[each] for each in operands[_WHOLE_USES[opcode]]))
    return first - more


def _conflicting_defaults(tables: Tables, values: Values, specialized: Set[int | None]) -> Iterator[Remark]:
    sharing: defaultdict[int, list[int]] = defaultdict(list)
    for target, decorations in tables.decorations.items():
        if isinstance(target, int) and Decoration.SPEC_ID in decorations:
            sharing[decorations[Decoration.SPEC_ID]].append(target)
    for spec_id, constants in sharing.items():
        if spec_id not in specialized and len({str(values.number(each)) for each in constants}) > 1:
            names = [tables.names.get(each, "") for each in constants]
            # `local_size_x_id` makes a nameless constant.
            unnamed = "the workgroup size" if any(names) else "one"
            defaults = dict.fromkeys(
                f"{values.number(each)} for {name or unnamed}"
                for each, name in zip(constants, names, strict=True)
            )
            message = (
                f"specialization constant {spec_id} has more than one default ({', '.join(defaults)}), "
                "so they disagree unless it is set"
            )
            yield Remark("conflicting_defaults", message, name=max(names, key=bool))
