"""The workload file for a Python function. It is read from the syntax tree, so none of the file runs."""

import ast
import keyword
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from gpuwatch.authoring.python_types import Names, quoted
from gpuwatch.authoring.scaffold import UNFINISHED
from gpuwatch.errors import InputError, suggestion

_DOCSTRING = '''"""Fill in the reference, then pass this file to `gpuwatch run`.

A reference receives the initial contents of the buffers that it names, floats widened to float64.
Shapes, types and values are guesses: check them.
"""'''
_RESERVED = ("case", "gw", "np", "torch", "sys", "Path", "rows", "cols", "dtype", "NotImplementedError")
_KERNEL = re.compile(r"(?:triton\.)?(?:jit|autotune|heuristics)\b")
_OUTPUT = re.compile(r"out|output|dst|out_\w+|\w+_out")
_VECTOR = re.compile(r"weight|bias|gamma|beta")
_OF_TYPE = {"int": "1", "float": "0.5", "bool": "False", "str": '""'}
_OF_NAME = {
    "eps|epsilon": "1e-5",
    "dim|axis": "-1",
    "p|alpha|scale|\\w+_scale": "0.5",
    "is_\\w+|causal": "False",
}

_Definition = ast.FunctionDef | ast.ClassDef | ast.expr


def function_workload_text(path: Path, name: str, folder: Path) -> str:
    """Return a file to be saved in `folder`."""
    tree = _parsed(path)
    definitions = dict(_definitions(tree))
    if name not in definitions:
        known = [
            each for each, node in definitions.items() if not (isinstance(node, ast.expr) or _is_kernel(node))
        ]
        problem = f"{path} has no function '{name}'" if name else f"name a function, as in {path}::NAME"
        raise InputError(f"{problem}.{suggestion(name, known)}")
    if _is_kernel(definitions[name]):
        raise InputError(f"'{name}' is a Triton kernel; name the Python function that launches it")
    imported = {word for node in ast.walk(tree) for word in _imported(node)}
    arrays = "cupy" if "cupy" in imported and "torch" not in imported else "torch"
    root, module = _module(path)
    names = Names(*_RESERVED)
    title = names.claim(name, "function")
    alias = names.claim(module.rpartition(".")[2], "module")
    header = ["import numpy as np" if arrays == "cupy" else "import torch", "", "import gpuwatch as gw"]
    statement = f"import {module}" + ("" if alias == module else f" as {alias}")
    if root == folder:
        header.insert(0, statement)
    else:
        way = quoted(Path(os.path.relpath(root, folder)).as_posix())
        header[:0] = ["import sys", "from pathlib import Path", ""]
        header += [
            "",
            f"sys.path.insert(0, str(Path(__file__).parent / {way}))",
            f"{statement}  # noqa: E402",
        ]
    suffix, function = _callable(definitions[name], definitions)
    body = _body(f"{alias}.{name}{suffix}", function, names, arrays)
    types = "np.float32, np.float16" if arrays == "cupy" else "torch.float32, torch.float16, torch.bfloat16"
    lines = [
        *(_DOCSTRING, "", *header, ""),
        f"DTYPES = [{types}]",
        *("", ""),
        '@gw.workload(dims={"rows": [8], "cols": [1024]}, params={"dtype": DTYPES})',
        f"def {title}(case):",
        *(f"    {line}" for line in body),
    ]
    return "\n".join(lines) + "\n"


def _parsed(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno or 1}: {error.msg}") from None
    except (OSError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _definitions(node: ast.AST) -> Iterator[tuple[str, _Definition]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield child.name, child
        elif isinstance(child, ast.Assign):
            yield from ((each.id, child.value) for each in child.targets if isinstance(each, ast.Name))
        elif isinstance(child, ast.ImportFrom):
            yield from ((each.asname or each.name, ast.Constant(None)) for each in child.names)
        elif isinstance(child, ast.If | ast.Try | ast.With):
            yield from _definitions(child)


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        return [(node.module or "").partition(".")[0]]
    return [each.name.partition(".")[0] for each in node.names] if isinstance(node, ast.Import) else []


def _is_kernel(node: _Definition) -> bool:
    return any(_KERNEL.match(ast.unparse(each)) for each in getattr(node, "decorator_list", ()))


def _module(path: Path) -> tuple[Path, str]:
    """Return the folder from which a file is imported, and its name there."""
    home = Path(os.path.normpath(path.absolute()))
    parts, root = [] if home.stem == "__init__" else [home.stem], home.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        parts, root = [root.name, *parts], root.parent
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
        raise InputError(f"{path} cannot be imported, as '{'.'.join(parts)}' is no module's name; rename it")
    return root, ".".join(parts)


def _callable(node: _Definition, definitions: dict[str, _Definition]) -> tuple[str, ast.FunctionDef | None]:
    """Return what to write after the name, and the function whose parameters the call then takes."""
    if isinstance(node, ast.Attribute) and isinstance(
        owner := definitions.get(ast.unparse(node.value)), ast.ClassDef
    ):
        return "", _callable(owner, definitions)[1]
    if not isinstance(node, ast.ClassDef):
        return "", node if isinstance(node, ast.FunctionDef) else None
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    forward = methods.get("forward") or methods.get("__call__")
    if forward and "setup_context" not in methods:  # It starts with `self` or `ctx`.
        del (forward.args.posonlyargs or forward.args.args)[:1]
    if any(ast.unparse(base).endswith("Function") for base in node.bases):
        return ".apply", forward
    settings = _required(methods["__init__"])[1:] if "__init__" in methods else []
    return f"({', '.join(f'{each.arg}=cols' for each in settings)}).to(dtype)", forward


def _required(function: ast.FunctionDef) -> list[ast.arg]:
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    keywords = (
        each for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default
    )
    return [*positional[: max(0, len(positional) - len(given.defaults))], *keywords]


def _body(callee: str, function: ast.FunctionDef | None, names: Names, arrays: str) -> Iterator[str]:
    yield 'rows, cols, dtype = case.dims["rows"], case.dims["cols"], case.params["dtype"]'
    inputs, outputs, arguments = [], [], [callee]
    parameters = _required(function) if function else [ast.arg("x")]
    in_place = _returns_nothing(function) and not any(_OUTPUT.fullmatch(each.arg) for each in parameters)
    for parameter in parameters:
        if (value := _scalar(parameter)) is None:
            value = names.claim(parameter.arg, "x")
            shape = "cols" if _VECTOR.fullmatch(parameter.arg) else "(rows, cols)"
            if _OUTPUT.fullmatch(parameter.arg):
                outputs.append(value)
                yield f"{value} = case.output({quoted(value)}, {shape}, dtype)"
            else:
                inputs.append(value)
                role = "inout" if in_place and not outputs else "input"
                outputs += [value] if role == "inout" else []
                yield f"{value} = case.{role}({quoted(value)}, case.draw({shape}, dtype))"
        arguments.append(
            f"{parameter.arg}={value}" if function and parameter in function.args.kwonlyargs else value
        )
    if not outputs:
        outputs = [names.claim(f"y{n + 1}" if n else "y", "y") for n in range(_results(function))]
        yield from (f"{name} = case.output({quoted(name)}, (rows, cols), dtype)" for name in outputs)
        arguments.append(f"returns={_one_or_tuple(outputs)}")
    arguments += ['arrays="cupy"'] if arrays == "cupy" else []
    yield f"case.call({', '.join(arguments)})"
    yield UNFINISHED
    reference = f"lambda {', '.join(inputs)}: ...".replace(" :", ":")
    reference = reference if arrays == "cupy" else f"gw.torch_reference({reference})"
    yield "# If each result sums a row, add accumulations=cols."
    yield f"case.expect({_one_or_tuple(outputs)}, {reference})"


def _scalar(parameter: ast.arg) -> str | None:
    typed = _OF_TYPE.get(ast.unparse(parameter.annotation)) if parameter.annotation else None
    if parameter.annotation and typed is None:
        return None
    return next((value for name, value in _OF_NAME.items() if re.fullmatch(name, parameter.arg)), typed)


def _returns_nothing(function: ast.FunctionDef | None) -> bool:
    """Such a function is taken to change its first array."""
    if function is None:
        return False
    if function.returns:
        return ast.unparse(function.returns) == "None"
    return not any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))


def _results(function: ast.FunctionDef | None) -> int:
    last = function.body[-1] if function else None
    return (
        max(1, len(last.value.elts))
        if isinstance(last, ast.Return) and isinstance(last.value, ast.Tuple)
        else 1
    )


def _one_or_tuple(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"({', '.join(names)})"
