"""The rules for statements, and what they come to for a whole function."""

from collections import defaultdict

from gpuwatch.reflect.wgsl.program import Pointer, Program
from gpuwatch.reflect.wgsl.statements import Assign, Block, If, Jump, Loop, Statement, Switch
from gpuwatch.reflect.wgsl.syntax import Declaration, Node
from gpuwatch.reflect.wgsl.uniformity.expressions import ExpressionGraph
from gpuwatch.reflect.wgsl.uniformity.graph import Dependence, Reference, Summary, Values, Vertex, Violation


class FunctionGraph(ExpressionGraph):
    def __init__(
        self, program: Program, function: Declaration, summaries: dict[Declaration, Summary], subgroups: bool
    ) -> None:
        super().__init__(program, function, summaries, subgroups)
        self._inputs = [Vertex() for _ in range(1 + 2 * len(function.members))]
        self._result = Vertex()
        self._pointees: dict[Declaration, Vertex] = {}
        self._jumps: dict[str, list[Values]] = {"break": [], "continue": []}  # To the nearest targets.
        for index, parameter in enumerate(function.members):
            value, pointee = self._inputs[1 + 2 * index : 3 + 2 * index]
            type = program.declared_type(parameter)
            self._fixed[parameter] = Reference(parameter, value) if isinstance(type, Pointer) else value
            if isinstance(type, Pointer) and type.space[0] == "function":
                self._values[parameter], self._pointees[parameter] = pointee, Vertex()
        if "next" in self._statement(program.bodies[function], self._inputs[0])[1]:
            self._leave()

    def summarize(self, found: dict[Node, Violation]) -> Summary:
        demands = {key: self._dependence(vertex) for key, vertex in self._demands.items()}
        for (call, in_operand), each in demands.items():
            if each.cause:
                found.setdefault(call, Violation(call, in_operand, each.condition, each.cause))
        index = self._function.members.index
        pointees = {
            index(parameter): self._dependence(vertex) for parameter, vertex in self._pointees.items()
        }
        open_demands = {key: each for key, each in demands.items() if not each.cause}
        return Summary(open_demands, self._dependence(self._result), pointees)

    def _dependence(self, start: Vertex) -> Dependence:
        conditions, reached = {start: start.condition}, [start]
        for vertex in reached:  # It grows, nearest first.
            if vertex.cause:
                return Dependence([], vertex.cause, conditions[vertex])
            for need in vertex.needs:
                if need not in conditions:
                    conditions[need] = need.condition or conditions[vertex]
                    reached.append(need)
        return Dependence([i for i, each in enumerate(self._inputs) if each in conditions], None, None)

    def _statement(self, statement: Statement, flow: Vertex) -> tuple[Vertex, set[str]]:
        """Return the control flow after it, and how it may end: "next", "break", "continue", "return"."""
        match statement:
            case Block(statements):
                ends = {"next"}
                for each in statements:
                    if "next" in ends:
                        flow, more = self._statement(each, flow)
                        ends = ends - {"next"} | more
                return flow, ends
            case If():
                return self._if(statement, flow)
            case Switch():
                return self._switch(statement, flow)
            case Loop():
                return self._loop(statement, flow)
            case Jump():
                return self._jump(statement, flow)
            case Declaration(keyword="var", value=value):
                self._values[statement] = self._value(value, flow) if value else flow
            case Declaration(keyword="let", value=Node() as value):
                is_pointer = isinstance(self._program.type_of(value), Pointer)
                self._fixed[statement] = self._view(value, flow) if is_pointer else self._value(value, flow)
            case Assign(target, operator, value):
                place = self._view(target, flow) if target else None
                old = [self._loaded(place, target, flow)] if place and target and operator else []
                new = Vertex([*old, self._value(value, flow)])
                if isinstance(place, Reference):
                    self._store(place, new, flow)
            case Node():
                self._view(statement, flow)
        return flow, {"next"}

    def _if(self, statement: If, flow: Vertex) -> tuple[Vertex, set[str]]:
        outcomes, inner = [], flow
        for condition, body in statement.branches:
            inner = Vertex([self._value(condition, inner)], condition=condition)
            outcomes.append(self._branch(body, inner))
        outcomes.append(self._branch(statement.otherwise, inner))
        self._join([values for _, ends, values in outcomes if "next" in ends])
        ends = {end for _, ends, _ in outcomes for end in ends}
        # An `else if` is an `if` of its own: where none of the later branches jumps, they meet again.
        last = max((i for i, (_, each, _) in enumerate(outcomes) if each != {"next"}), default=-1)
        return (Vertex([after for after, _, _ in outcomes[: last + 1]]) if last >= 0 else flow), ends

    def _switch(self, statement: Switch, flow: Vertex) -> tuple[Vertex, set[str]]:
        inner = Vertex([self._value(statement.selector, flow)], condition=statement.selector)
        outer, self._jumps = self._jumps, self._jumps | {"break": []}
        outcomes = [self._branch(body, inner) for _, body in statement.cases]
        self._join([values for _, ends, values in outcomes if "next" in ends] + self._jumps["break"])
        self._jumps = outer
        ends = {"next" if end == "break" else end for _, ends, _ in outcomes for end in ends}
        return (flow if ends == {"next"} else Vertex([after for after, _, _ in outcomes])), ends

    def _branch(self, body: Block, flow: Vertex) -> tuple[Vertex, set[str], Values]:
        before, self._values = self._values, dict(self._values)
        after, ends = self._statement(body, flow)
        values, self._values = self._values, before
        return after, ends, values

    def _loop(self, statement: Loop, flow: Vertex) -> tuple[Vertex, set[str]]:
        top, at_top = Vertex([flow]), {name: Vertex([value]) for name, value in self._values.items()}
        outer, self._jumps, self._values = self._jumps, {"break": [], "continue": []}, dict(at_top)
        after, ends = self._statement(statement.body, top)
        if ends & {"next", "continue"}:
            self._join([self._values] * ("next" in ends) + self._jumps["continue"])
            after, more = self._statement(statement.continuing, after)
            ends |= more
            top.needs.append(after)
            for variable, value in at_top.items():
                value.needs.append(self._values[variable])
        self._join(self._jumps["break"])
        self._jumps = outer
        ends = {"next" if end == "break" else end for end in ends & {"break", "return"}}
        return (after if "return" in ends else flow), ends

    def _jump(self, jump: Jump, flow: Vertex) -> tuple[Vertex, set[str]]:
        value = self._value(jump.value, flow) if jump.value else flow
        if jump.keyword == "discard":
            return flow, {"next"}
        if jump.keyword == "return":
            self._result.needs.append(value)
            self._leave()
        else:
            self._jumps[jump.keyword.removesuffix(" if")].append(dict(self._values))
        if jump.keyword == "break if":
            return Vertex([value], condition=jump.value), {"break", "next"}
        return flow, {jump.keyword}

    def _leave(self) -> None:
        for parameter, pointee in self._pointees.items():
            pointee.needs.append(self._values[parameter])

    def _join(self, arrivals: list[Values]) -> None:
        merged: defaultdict[Declaration, dict[Vertex, None]] = defaultdict(dict)
        for values in arrivals:
            for variable, value in values.items():
                merged[variable][value] = None
        if arrivals:
            self._values = {
                variable: Vertex(list(each)) if len(each) > 1 else next(iter(each))
                for variable, each in merged.items()
            }
