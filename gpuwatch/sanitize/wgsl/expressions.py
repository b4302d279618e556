"""Rewriting expressions so that each access to memory is checked and recorded.

Every load and every call with an effect becomes a statement of its own, in WGSL's order of evaluation. What
is left of the expression is free of effects, and constant if it was before.
"""

from dataclasses import replace
from itertools import count
from typing import get_args

from gpuwatch.reflect.interface import Scalar, Struct, Vector
from gpuwatch.reflect.wgsl import arithmetic
from gpuwatch.reflect.wgsl.program import Pointer, Program, part_of
from gpuwatch.reflect.wgsl.syntax import Declaration, Node
from gpuwatch.reflect.wgsl.tokens import WgslError
from gpuwatch.sanitize.defects import Action
from gpuwatch.sanitize.trace.format import BYTES, Kind, Operation, Site, Space
from gpuwatch.sanitize.wgsl.places import Index, Place, checked
from gpuwatch.sanitize.wgsl.recorder import Recorder
from gpuwatch.sanitize.wgsl.values import Pieces, count_and_stride, name_of, pieces_of

_ORDERED: dict[str, frozenset[Space]] = {
    "workgroupBarrier": frozenset({"shared"}),
    "storageBarrier": frozenset({"global"}),
    "textureBarrier": frozenset(),
}
_ATOMICS: dict[str, Kind] = {"atomicLoad": "atomic_read", "atomicStore": "atomic_write"}
_OPERATIONS: dict[str, Operation] = {f"atomic{each.title()}": each for each in get_args(Operation) if each}
_WITH_EFFECTS = ("atomic", "subgroup", "quad", "texture", "workgroup", "storage", "ray", "coop")


class Expressions:
    """For one function. The statements that an expression needs before it are added to `lines`."""

    def __init__(
        self,
        program: Program,
        recorder: Recorder,
        collecting: set[Node],
        asks_lengths: bool,
        whole_vectors: bool,
    ) -> None:
        self._collecting = collecting
        self._program = program
        self._recorder = recorder
        self._asks_lengths = asks_lengths  # The shader calls `arrayLength`.
        self._whole_vectors = whole_vectors
        self._numbers = count()
        # Locals are renamed, so that none shadows a name that the added code uses.
        self.names: dict[Declaration, str | Place] = {}
        self.lines: list[str] = []

    def fresh(self) -> str:
        return f"{self._recorder.prefix}{next(self._numbers)}"

    def held(self, value: str, type: str = "") -> str:
        name = self.fresh()
        self.lines.append(f"let {name}{type and ': '}{type} = {value};")
        return name

    def whole(self, declared: Declaration, text: str) -> Place:
        type = self._program.declared_type(declared)
        type = type.type if isinstance(type, Pointer) else type
        number = self._recorder.variable(declared, type)
        return Place(text, type, number, declared.name, declared.space[:1] in (("workgroup",), ("storage",)))

    def value(self, node: Node) -> str:
        found = self.view(node)
        return self.load(found, node) if isinstance(found, Place) else found

    def load(self, place: Place, node: Node) -> str:
        self._access(place, "read", node)
        return self.held(place.text)

    def update(self, place: Place, node: Node, operator: str, operand: Node) -> None:
        """Assign, with an `operator` if it is a compound assignment."""
        old = self.load(place, node) if operator else ""
        new = f"{old} {operator} {self.value(operand)}".strip()
        if place.traced:
            new = self.held(new, name_of(place.type))
        self._access(place, "write", node, self._recorder.hashes.of(new, place.type) if place.traced else "")
        self.lines.append(f"{place.text} = {new};")

    def view(self, node: Node) -> str | Place:
        """Return a value, or for a reference or a pointer the place that it refers to."""
        match node.kind:
            case "number":
                return node.text
            case "name":
                return self._name(node)
            case "call":
                return self.call(node, used=True)
            case "unary" if node.text in "*&":
                return self.view(node.arguments[0])
            case "unary":
                return f"({node.text}{self.value(node.arguments[0])})"
        return self._parts(node) if node.arguments[1].text in (".", "[") else self._operations(node)

    def _name(self, node: Node) -> str | Place:
        declared = self._program.meaning(node)
        if declared in self.names:
            return self.names[declared]
        if declared and declared.keyword == "var" and declared.space:
            return self.whole(declared, node.text)
        return self.spelled(node)

    def spelled(self, node: Node) -> str:
        """Write out a type, or what a call names."""
        return f"{node.text}<{', '.join(map(self.value, node.template))}>" if node.template else node.text

    def _operations(self, chain: Node) -> str:
        text = self.value(chain.arguments[0])
        for step in chain.arguments[1:]:
            outer, self.lines = self.lines, []
            right = self.value(step.arguments[0])
            needed, self.lines = self.lines, outer
            if needed and step.text in ("&&", "||"):
                left, text = text, self.fresh()
                test = f"if {'!' * (step.text == '||')}{text} {{"
                self.lines += [f"var {text} = {left};", test, *needed, f"{text} = {right};", "}"]
            else:
                self.lines += needed
                text = f"{text} {step.text} {right}"
        return f"({text})"

    def _parts(self, chain: Node) -> str | Place:
        first, *steps = chain.arguments
        found, type = self.view(first), self._program.value_type(first)
        label = first.text if first.kind == "name" else f"{first.text}(…)"
        for step in steps:
            member = step.arguments[0].text
            if isinstance(found, Place):
                found = self._indexed(found, step) if step.text == "[" else self._member(found, step)
            elif step.text == ".":
                found = f"{found}.{member}"
            else:
                value = self._indexed(Place(found, type, self._recorder.variable(first, type), label), step)
                self._access(value, "read", step)
                found = value.text
            type, label = part_of(type, step), label + (f".{member}" if step.text == "." else "[…]")
        return found

    def _member(self, place: Place, step: Node) -> str | Place:
        name, whole = step.arguments[0].text, place.type
        part = replace(
            place, text=f"{place.text}.{name}", type=part_of(whole, step), label=f"{place.label}.{name}"
        )
        if isinstance(whole, Struct):
            offset = next(each.offset for each in whole.members if each.name == name)
            return replace(part, offset=place.offset + offset)
        if not isinstance(whole, Vector):
            return part
        offsets = sorted({"xyzwrgba".index(letter) % 4 * whole.scalar.size for letter in name})
        if len(name) == 1:
            return replace(part, offset=place.offset + offsets[0], vector=place)
        self._access(place, "read", step, pieces=tuple((offset, whole.scalar.size) for offset in offsets))
        return self.held(part.text)

    def _indexed(self, place: Place, step: Node) -> Place:
        (operand,) = step.arguments
        text, known = self.value(operand), self._constant(operand)
        part = replace(
            place, text=f"{place.text}[{text}]", type=part_of(place.type, step), label=f"{place.label}[…]"
        )
        part = replace(part, vector=place if isinstance(place.type, Vector) else None)
        location = self._recorder.location(step)
        if (shape := count_and_stride(place.type)) is None:
            if known is None:
                self._recorder.unchecked.append(
                    f"The index at {location}: the type that it indexes is unknown."
                )
                return replace(part, text=f"{place.text}[{self.held(text)}]")
            return part
        elements, stride = shape
        if known is not None and 0 <= known < (elements or 0):
            return replace(part, offset=place.offset + known * stride)
        length = f"{elements}u" if elements else self._runtime_length(place, stride)
        value = self.held(f"u32({text})")
        clamped = self.held(f"{self._recorder.prefix}clamp({value}, {length})")
        type = self._program.value_type(operand)
        signed = isinstance(type, Scalar) and not type.name.startswith("u")
        site = Site("index", location, place.variable, array=place.label, signed=signed)
        return replace(
            part,
            text=f"{place.text}[{clamped}]",
            terms=(*place.terms, f"{clamped} * {stride}u"),
            indices=(*place.indices, Index(site, value, length)),
        )

    def _constant(self, node: Node) -> int | None:
        try:
            value = self._program.scope.value(node)
        except WgslError:
            return None
        return int(value) if arithmetic.is_whole(value) else None

    def _runtime_length(self, array: Place, stride: int) -> str:
        """WebGPU binds whole words. Bytes packed in the last one count, as does what `arrayLength` says."""
        size = self._recorder.word(array.variable, BYTES)
        if stride >= 4 or self._asks_lengths:
            size = f"(({size} + 3u) & ~3u)"
        return self.held(f"({size} - {array.offset}u) / {stride}u")

    def _access(
        self, place: Place, kind: Kind, node: Node, value: str = "0u", pieces: Pieces = (), used: bool = True
    ) -> None:
        record = ""
        if place.traced:
            is_shared = self._recorder.variables[place.variable].space == "shared"
            touched = place.vector if place.vector and kind == "write" and self._whole_vectors else place
            site = Site(
                kind, self._recorder.location(node), place.variable, pieces or pieces_of(touched.type)
            )
            site = replace(site, scope="group" if is_shared else "device", observed=used)
            if kind.startswith("atomic"):
                signed = isinstance(place.type, Scalar) and place.type.name == "int32"
                operation = _operation(node, place)
                site = replace(site, operation=operation, signed=signed, collects=node in self._collecting)
            record = self._recorder.record(site, touched.address, value)
        action: Action = "read" if kind.endswith("read") else "write" if kind == "write" else "atomic"
        self.lines.append(checked(self._recorder, place, action, record))

    def call(self, node: Node, *, used: bool) -> str:
        """Return the result, if it is `used`."""
        callee, name = self._program.meaning(node), node.text
        views = [
            self.view(each) if isinstance(self._program.type_of(each), Pointer) else self.value(each)
            for each in node.arguments
        ]
        arguments = [f"&{each.text}" if isinstance(each, Place) else each for each in views]
        places = [each for each in views if isinstance(each, Place)]
        if callee and callee.keyword == "fn":
            name = copy_name(self._recorder, callee)
            self.lines += (checked(self._recorder, place, "read") for place in places)
        elif callee or not name.startswith(_WITH_EFFECTS):
            return f"{self.spelled(node)}({', '.join(arguments)})"
        else:
            name = self.spelled(node)
            operand = "0u"
            if places and _operation(node, places[0]):
                arguments[1] = self.held(arguments[1], name_of(places[0].type))
                operand = f"bitcast<u32>({arguments[1]})"
            self._before_built_in(node, places, used, operand)
        text = f"{name}({', '.join(arguments)})"
        has_result = bool(callee.returns) if callee else not name.endswith(("Barrier", "Store"))
        if used or (has_result and not name.startswith("atomic")):
            return self.held(text)
        self.lines.append(f"{text};")
        return ""

    def _before_built_in(self, call: Node, places: list[Place], used: bool, operand: str) -> None:
        name, recorder = call.text, self._recorder
        if name in _ORDERED:
            self._barrier(call, name)
        elif name == "workgroupUniformLoad":  # It is a load between two barriers.
            self._barrier(call, "workgroupBarrier")
            self.lines.append("workgroupBarrier();")
            self._access(places[0], "read", call)
            self._barrier(call, "workgroupBarrier")
        elif name == "subgroupBarrier":
            clock, subgroup = f"{recorder.prefix}clock", f"{recorder.prefix}subgroup"
            orders = frozenset[Space]({"shared", "global"})
            site = Site("subgroup_barrier", recorder.location(call), orders=orders, scope="subgroup")
            self.lines += [f"{clock} = subgroupMax({clock}) + 1u;", recorder.record(site, subgroup, clock)]
        elif name.startswith("atomic"):
            self._access(places[0], _ATOMICS.get(name, "atomic_update"), call, operand, used=used)
        elif name == "textureStore" or any(place.traced for place in places):
            recorder.unchecked.append(f"What {name}() reads or writes at {recorder.location(call)}.")

    def _barrier(self, call: Node, like: str) -> None:
        site = Site("barrier", self._recorder.location(call), orders=_ORDERED[like], scope="group")
        self.lines.append(self._recorder.record(site))


def _operation(call: Node, place: Place) -> Operation:
    is_word = isinstance(place.type, Scalar) and place.type.name in ("int32", "uint32")
    return _OPERATIONS.get(call.text, "") if is_word else ""


def copy_name(recorder: Recorder, function: Declaration) -> str:
    return f"{recorder.prefix}fn_{function.name}"
