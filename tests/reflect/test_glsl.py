import shutil
import sys
from dataclasses import replace

import pytest

from gpuwatch.reflect import compilers
from gpuwatch.reflect.compilers import compile_shader, precompiled_path, run_compiler
from gpuwatch.reflect.problems import CompileError, InterfaceError, NoCompilerError
from gpuwatch.reflect.spirv import read_spirv
from tests.reflect.shader_samples import glsl_source

SIZED = '#version 450\n#include "size.glsl"\nlayout(local_size_x = SIZE) in;\nvoid main() {}\n'


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUWATCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def width(source):
    return read_spirv(compile_shader(source), source).entry_points[0].workgroup_size[0]


def problems(source):
    with pytest.raises(CompileError) as caught:
        compile_shader(source)
    return caught.value.problems


@pytest.fixture
def sized(tmp_path):
    write(tmp_path / "size.glsl", "#ifndef SIZE\n#define SIZE 8\n#endif")
    return glsl_source(tmp_path, SIZED, "shader.glsl")


def test_an_include_beside_the_shader_comes_before_the_include_folders(tmp_path):
    write(tmp_path / "lib" / "size.glsl", "#include <deep/inner.glsl>")
    write(tmp_path / "lib" / "deep" / "inner.glsl", "#define SIZE 16")
    source = glsl_source(tmp_path, SIZED, include=(tmp_path / "lib",))
    assert width(source) == 16
    assert width(replace(source, include=(), options=("-Ilib",))) == 16
    write(tmp_path / "size.glsl", "#define SIZE 8")
    assert width(source) == 8


def test_the_cache_follows_includes_defines_and_options(sized, tmp_path):
    assert width(sized) == 8
    assert width(replace(sized, defines=(("SIZE", "(2 + 3)"),))) == 5
    assert width(replace(sized, options=("-DSIZE=6", "-O"))) == 6
    write(tmp_path / "size.glsl", "#define SIZE 9")
    assert width(sized) == 9


@pytest.mark.parametrize(
    ("options", "minor"), [((), 3), (("--target-env=vulkan1.2",), 5), (("--target-env", "vulkan1.0"), 0)]
)
def test_the_target_is_vulkan_1_1_unless_given(sized, options, minor):
    assert compile_shader(replace(sized, options=options))[5] == minor


def test_a_second_compilation_runs_no_compiler(sized, monkeypatch):
    code = compile_shader(sized)
    monkeypatch.setattr(compilers.subprocess, "run", None)
    assert compile_shader(sized) == code


def test_an_upgrade_of_gpuwatch_compiles_afresh(sized, cache, tmp_path, monkeypatch):
    monkeypatch.setattr(compilers, "_OWN_CODE", tmp_path)
    for version in ("old", "newer"):
        (tmp_path / "registers.py").write_text(version)
        compile_shader(sized)
    assert len(list((cache / "spirv").iterdir())) == 2


def test_a_damaged_or_unwritable_cache_does_no_harm(sized, cache):
    code = compile_shader(sized)
    (entry,) = (cache / "spirv").iterdir()
    entry.write_bytes(entry.read_bytes()[:-4] + b"junk")
    assert compile_shader(sized) == code
    shutil.rmtree(cache)
    cache.write_text("a file where the folder should be")
    assert compile_shader(sized) == code


def test_precompiled_code_needs_no_compiler_and_is_never_stale(sized, tmp_path, monkeypatch):
    code = run_compiler(replace(sized, options=("-g",)))
    assert str(tmp_path).encode() not in code
    precompiled_path(sized).parent.mkdir()
    precompiled_path(sized).write_bytes(code)
    monkeypatch.setenv("PATH", "")
    assert compile_shader(sized) == code
    with pytest.raises(NoCompilerError, match="apt install glslang-tools"):
        compile_shader(replace(sized, defines=(("SIZE", "2"),)))
    write(tmp_path / "size.glsl", "#define SIZE 9")
    with pytest.raises(NoCompilerError):
        compile_shader(sized)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_digest_ignores_folder_newlines_and_encoding(sized, tmp_path, encoding):
    (tmp_path / "copy").mkdir()
    for name in ("shader.glsl", "size.glsl"):
        (tmp_path / "copy" / name).write_text((tmp_path / name).read_text(), encoding, newline="\r\n")
    copy = replace(sized, path=tmp_path / "copy" / "shader.glsl")
    assert precompiled_path(copy).name == precompiled_path(sized).name
    assert width(copy) == 8


def test_errors_name_the_file_line_and_column(workdir):
    write(workdir / "lib" / "it's.glsl", "// A helper.\nfloat f() { return missing; }\n")
    text = '/* Two\nlines */\n#version 450\n#include "lib/it\'s.glsl"\nvoid main() { absent = 1; }\n'
    source = glsl_source(workdir, text)
    problem = problems(source)[0]
    assert str(problem.location) == "lib/it's.glsl:2:20"
    assert problem.location.text == "float f() { return missing; }"
    assert "undeclared" in problem.message
    write(workdir / "lib" / "it's.glsl", "")
    assert str(problems(source)[0].location) == "shader.comp:5:15"


def test_a_missing_include_matters_only_where_it_is_reached(tmp_path):
    source = glsl_source(tmp_path, '#version 450\n#ifdef MORE\n#include "more.glsl"\n#endif\nvoid main() {}')
    assert width(source) == 1
    problem = problems(replace(source, defines=(("MORE", "1"),)))[0]
    assert "more.glsl" in problem.message
    assert problem.location.line == 3


def test_includes_may_repeat_or_form_a_guarded_cycle_but_not_an_endless_one(tmp_path):
    source = glsl_source(tmp_path, SIZED)
    write(tmp_path / "once.glsl", "#pragma once\nvoid f() {}")
    write(tmp_path / "blank.glsl", "// No newline follows.")
    repeats = '#include "once.glsl"\n#include "blank.glsl"\n' * 3
    write(tmp_path / "size.glsl", f'#ifndef SIZE\n#define SIZE 4\n#include "size.glsl"\n{repeats}#endif')
    assert width(source) == 4
    write(tmp_path / "size.glsl", '#include "size.glsl"')
    assert "includes itself" in problems(source)[0].message


def test_entry_names_main_or_stands_in_for_it(tmp_path):
    for function in ("main", "blur"):
        source = glsl_source(tmp_path, f"#version 450\nvoid {function}() {{}}", entry="blur")
        assert read_spirv(compile_shader(source), source).entry_points[0].name == "blur"
    with pytest.raises(InterfaceError, match="starts at main"):
        compile_shader(glsl_source(tmp_path, "#version 450\nvoid blur() {}\nvoid main() {}", entry="blur"))


@pytest.mark.parametrize(
    "text", ["", "#version 450\n", "void main() {}", "#version 450\nvoid main() {}\0 lost"]
)
def test_a_file_that_is_no_shader_is_an_error(tmp_path, text):
    assert problems(glsl_source(tmp_path, text))[0].message


@pytest.mark.parametrize("options", [("-DSIZE=4",), ("-D", "SIZE=4")])
def test_a_define_among_the_options_may_be_one_word_or_two(sized, options):
    assert width(replace(sized, options=options)) == 4


def test_an_unknown_option_is_named(sized):
    assert "--no-such-option" in problems(replace(sized, options=("--no-such-option",)))[0].message


def test_a_compiler_that_hangs_is_stopped(sized, tmp_path, monkeypatch):
    write(tmp_path / "bin" / "glslc", f"#!{sys.executable}\nimport time\ntime.sleep(60)\n")
    (tmp_path / "bin" / "glslc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(compilers, "_SECONDS", 0.2)
    assert "did not finish" in problems(sized)[0].message
