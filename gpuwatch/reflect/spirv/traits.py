"""What a module shows about its arithmetic; see `reflect.traits`."""

from gpuwatch.reflect.spirv.binary import Tables
from gpuwatch.reflect.spirv.names import FEATURE_OF_CAPABILITY, GLSL_FUNCTIONS, Decoration, Op

_RELAXED_PRECISION = 0  # A decoration.
_WIDTH_BUILT_INS = (36, 38)  # SubgroupSize and NumSubgroups.
_QUANTIZE_TO_F16, _BITCAST, _SHIFT_RIGHT, _SHIFT_LEFT, _BITWISE_AND = 116, 124, 194, 196, 199
# By the operands of OpTypeFloat: the width, and an encoding if it is not IEEE's.
_FLOAT_TYPES = {(32,): "float32", (16,): "float16", (16, 0): "bfloat16"}
_MASKS = {0xFFFF0000: "bfloat16", 0xFFFFE000: "tf32"}


def narrow_types(tables: Tables) -> dict[str, str]:
    found = {
        name: "a declared type"
        for opcode, operands in tables.declarations
        if opcode == Op.TYPE_FLOAT and (name := _FLOAT_TYPES.get(operands[1:]))
    }
    code = [instruction for body in tables.functions.values() for instruction in body]
    opcodes = {opcode for opcode, _ in code}
    calls = {
        GLSL_FUNCTIONS.get(operands[3])
        for opcode, operands in code
        if opcode == Op.EXT_INST and tables.imports.get(operands[2]) == "GLSL.std.450"
    }
    for present, sign in (
        ("packhalf2x16" in calls, "PackHalf2x16"),
        (_QUANTIZE_TO_F16 in opcodes, "OpQuantizeToF16"),
        (any(_RELAXED_PRECISION in each for each in tables.decorations.values()), "RelaxedPrecision"),
    ):
        if present:
            found.setdefault("float16", sign)
    if _BITCAST in opcodes:
        constants = {
            operands[1]: operands[2] for opcode, operands in tables.declarations if opcode == Op.CONSTANT
        }

        def constants_in(wanted: int) -> set[int | None]:
            return {
                constants.get(each) for opcode, operands in code if opcode == wanted for each in operands[2:]
            }

        rounds = constants_in(Op.I_ADD) & {0x7FFF, 0x8000}
        if 16 in constants_in(_SHIFT_RIGHT) and (rounds or 16 in constants_in(_SHIFT_LEFT)):
            found.setdefault("bfloat16", "a float's bits shifted by 16")
        for mask, name in _MASKS.items():
            if mask in constants_in(_BITWISE_AND):
                found.setdefault(name, f"the mask {mask:#x}")
    return found


def floors_remainders(tables: Tables) -> bool:
    return any(opcode == Op.F_MOD for body in tables.functions.values() for opcode, _ in body)


def uses_subgroups(tables: Tables) -> bool:
    return any(FEATURE_OF_CAPABILITY.get(number) == "subgroups" for number in tables.capabilities)


def asks_subgroup_width(tables: Tables) -> bool:
    return any(each.get(Decoration.BUILT_IN) in _WIDTH_BUILT_INS for each in tables.decorations.values())
