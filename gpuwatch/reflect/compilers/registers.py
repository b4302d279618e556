"""Direct3D counts `t`, `u`, `b` and `s` registers apart, and the compilers bind `t0` and `u0` alike to 0."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from gpuwatch.reflect.spirv.binary import Tables, read_tables
from gpuwatch.reflect.spirv.editing import Editor
from gpuwatch.reflect.spirv.names import Decoration, Op, Storage

_ORDER = "tubs"  # Inputs come before outputs.
_REGISTER = re.compile(r"\bregister\s*\(\s*([tubs])(\d+)\s*(?:,\s*space(\d+))?", re.IGNORECASE)
_RESOURCES = (Storage.UNIFORM_CONSTANT, Storage.UNIFORM, Storage.STORAGE_BUFFER)
_WITHOUT_SAMPLER = 2  # In OpTypeImage: it is a storage image.


def with_distinct_bindings(code: bytes, text: str, *, in_order_of_use: bool) -> bytes:
    """Where registers of two kinds meet, number each kind after the one before. Otherwise they stay.

    What has a `[[vk::binding]]` keeps it, and the registers make way.

    `in_order_of_use` says that the compiler passes over unused resources as it numbers those that have no
    register. They are numbered again, as declared, or the arguments after an unused one would move up.
    """
    tables, editor = read_tables(code), Editor(code)
    kinds = _kinds(tables)
    sets = {each: tables.decorations[each].get(Decoration.DESCRIPTOR_SET, 0) for each in kinds}
    numbers = {each: tables.decorations[each].get(Decoration.BINDING, 0) for each in kinds}
    statements = _outermost_statements(text)
    declared = _declarations(tables, kinds, statements)
    stated = {each: numbers.pop(each) for each in declared if "vk :: binding" in declared[each]}
    unnumbered = [
        each
        for each in declared
        if in_order_of_use and each in numbers and "register (" not in declared[each]
    ]
    for each in unnumbered:
        del numbers[each]
    # The text also has the resources that were optimized away, which must not change the others' order.
    written = {
        (match[1].lower(), int(match[3] or 0), int(match[2]))
        for _, statement in statements
        if "vk :: binding" not in statement and (match := _REGISTER.search(statement))
    }
    compiled = {(kinds[each], sets[each], number) for each, number in numbers.items()}
    if _meet(written) or (_meet(compiled) and "vk :: binding" not in text):
        first: defaultdict[int, int] = defaultdict(int)
        for kind in _ORDER:
            for group in set(sets.values()):
                own = {each: numbers[each] for each in numbers if (kinds[each], sets[each]) == (kind, group)}
                taken = {stated[each] for each in stated if sets[each] == group}
                while any(first[group] + number in taken for number in own.values()):
                    first[group] += 1
                numbers |= {each: first[group] + number for each, number in own.items()}
                first[group] += max(own.values(), default=-1) + 1
    numbers |= stated
    for each in unnumbered:
        taken = {numbers[other] for other in numbers if sets[other] == sets[each]}
        numbers[each] = next(number for number in count() if number not in taken)
    for each in kinds:
        editor.redecorate(each, Decoration.DESCRIPTOR_SET, sets[each])
        editor.redecorate(each, Decoration.BINDING, numbers[each])
    return editor.code()


def _outermost_statements(text: str) -> list[tuple[str, str]]:
    """Return the statements outside all braces but those of namespaces, each after its namespace."""
    statements = []
    scopes: list[str] = []
    for statement, end in re.findall(r"([^;{}]*)([;{}]|$)", text):
        if all(scopes):
            statements.append(("::".join(scopes), statement))
        if end == "{":
            scopes.append("".join(re.findall(r"\bnamespace (\w+) $", statement)))
        elif end == "}":
            scopes = scopes[:-1]
    return statements


def _declarations(
    tables: Tables, variables: Iterable[int], statements: list[tuple[str, str]]
) -> dict[int, str]:
    """Return each variable's statement, in the order of the text. The compiler's own come last, with none."""
    pointees = {
        operands[0]: operands[2] for opcode, operands in tables.declarations if opcode == Op.TYPE_POINTER
    }
    types = {operands[1]: operands[0] for opcode, operands in tables.declarations if opcode == Op.VARIABLE}
    places = {}
    for each in variables:
        name = tables.names.get(each) or tables.names.get(pointees[types[each]], "")  # A cbuffer has none.
        namespace, _, name = name.rpartition("::")
        declarator = re.compile(rf"(?:[\w>]|^[^(]*,) {re.escape(name)} (?:[:,\[]|$)")
        found = [
            (scope != namespace, at, match.end(), statement)  # slangc leaves the namespace out of a name.
            for at, (scope, statement) in enumerate(statements)
            if (match := declarator.search(statement))
        ]
        places[each] = min(found)[1:] if found else (len(statements), 0, "")
    return {each: places[each][2] for each in sorted(places, key=places.__getitem__)}


def _meet(registers: set[tuple[str, int, int]]) -> bool:
    return len({register[1:] for register in registers}) < len(registers)


def _kinds(tables: Tables) -> dict[int, str]:
    """Return the kind of register that each resource variable has."""
    types = {operands[0]: (opcode, operands) for opcode, operands in tables.declarations if _is_type(opcode)}
    kinds = {}
    for opcode, operands in tables.declarations:
        if opcode != Op.VARIABLE or operands[2] not in _RESOURCES:
            continue
        kind, type = types.get(types[operands[0]][1][2], (0, ()))
        while kind in (Op.TYPE_ARRAY, Op.TYPE_RUNTIME_ARRAY):
            kind, type = types.get(type[1], (0, ()))
        if kind == Op.TYPE_SAMPLER:
            kinds[operands[1]] = "s"
        elif kind != Op.TYPE_STRUCT:
            kinds[operands[1]] = "u" if kind == Op.TYPE_IMAGE and type[6] == _WITHOUT_SAMPLER else "t"
        elif operands[2] == Storage.UNIFORM and Decoration.BUFFER_BLOCK not in tables.decorations[type[0]]:
            kinds[operands[1]] = "b"
        else:
            marks = tables.decorations[operands[1]] | tables.decorations[type[0], 0]
            kinds[operands[1]] = "t" if Decoration.NON_WRITABLE in marks else "u"
    return kinds


def _is_type(opcode: int) -> bool:
    return Op.TYPE_VOID <= opcode <= Op.TYPE_POINTER
