"""Making a WGSL module write a trace.

The entry point keeps its header, and calls instrumented copies of its body and of the functions that it
reaches. The originals stay in the text, unused.
"""

from dataclasses import replace
from math import prod

from gpuwatch.reflect.interface import EntryPoint, Module
from gpuwatch.reflect.loop_flag import GROUP, free_binding
from gpuwatch.reflect.source.text import SourceText
from gpuwatch.reflect.wgsl.editing import Editor, built_in_input, set_body_aside
from gpuwatch.reflect.wgsl.program import Program
from gpuwatch.sanitize.trace.format import Instrumented
from gpuwatch.sanitize.wgsl.collecting import collecting_loads
from gpuwatch.sanitize.wgsl.expressions import Expressions, copy_name
from gpuwatch.sanitize.wgsl.functions import Function
from gpuwatch.sanitize.wgsl.recorder import Recorder
from gpuwatch.workloads.kernel import Source

_POSITION = {"local_invocation_index": "u32", "workgroup_id": "vec3<u32>", "num_workgroups": "vec3<u32>"}


def instrument(
    program: Program,
    written: SourceText,
    module: Module,
    entry: EntryPoint,
    source: Source,
    *,
    whole_vectors: bool = False,
) -> Instrumented:
    """With `whole_vectors`, a write to a component is recorded as one to all of its vector."""
    editor = Editor(program.text)
    recorder = Recorder(program, written, prefix := editor.fresh_name(""))
    asks_lengths = "arrayLength" in program.usage(entry.name).called
    for function in program.reached_from(entry.name):
        code = Expressions(
            program, recorder, collecting_loads(program, function), asks_lengths, whole_vectors
        )
        editor.append(Function(program, recorder, code).copy(function))

    function = program.declarations[entry.name]

    def received(name: str, type: str) -> str:
        return built_in_input(editor, function, program.declarations, name, type)

    start = f"{prefix}begin({', '.join(received(*each) for each in _POSITION.items())});"
    if any(site.kind == "subgroup_barrier" for site in recorder.sites):
        start += f" {prefix}subgroup = {received('subgroup_id', 'u32')};"
    call = f"{copy_name(recorder, function)}({', '.join(each.name for each in function.members)});"
    set_body_aside(editor, function, f"{prefix}unused", f"{start} {call}")

    binding = GROUP, free_binding(module)
    editor.append(recorder.declarations(*binding, prod(entry.workgroup_size or ())))
    tables = tuple(recorder.variables), tuple(recorder.sites), tuple(dict.fromkeys(recorder.unchecked))
    return Instrumented(replace(source, instrumented=editor.text().encode()), binding, *tables)
