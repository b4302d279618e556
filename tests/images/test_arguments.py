import numpy as np
import pytest

from gpuwatch import InputError, Sampler
from gpuwatch.reflect.arguments.packing import pack
from gpuwatch.reflect.c_family.declarations import read_declarations
from gpuwatch.reflect.images.opencl import LINEAR_FILTER, with_image_uses
from gpuwatch.reflect.images.types import combined, image_type
from gpuwatch.reflect.interface import Binding, EntryPoint, Parameter, SamplerType
from gpuwatch.reflect.problems import InterfaceError
from gpuwatch.reflect.wgsl import read_wgsl
from gpuwatch.workloads.buffers import Buffer
from gpuwatch.workloads.errors import WorkloadError
from gpuwatch.workloads.images.formats import FORMATS, format_named
from gpuwatch.workloads.kernel import Source
from tests.images.conftest import KERNELS

LINEAR, REPEAT = Sampler("linear"), Sampler(address="repeat")
PLAIN = image_type("2d", "sampled")


def shader(**types):
    kinds = {True: "sampler", False: "texture"}
    bindings = (
        Binding(name, 0, n, kinds[type == SamplerType("s")], type)
        for n, (name, type) in enumerate(types.items())
    )
    return EntryPoint("main", (1, 1, 1), bindings=tuple(bindings))


def image(format="rgba8unorm"):
    return Buffer("i", (2, 3, 4), FORMATS[format].dtype, "input", None, image=FORMATS[format])


def test_samplers_fill_combined_images_and_their_own_bindings_by_position_or_name():
    entry, a, b = shader(a=combined(PLAIN), s=SamplerType("s"), b=PLAIN), image(), image()
    for arguments, of_a in [
        ((a, LINEAR, REPEAT, b), LINEAR),
        (((a, LINEAR), b, REPEAT), LINEAR),
        (({"b": b, "s": REPEAT, "a": (a, LINEAR)},), LINEAR),
        ((a, b, REPEAT), Sampler()),
    ]:
        packed, buffers = pack(entry, arguments, None, False)
        assert (buffers, packed.images[0].sampler, packed.samplers) == ([a, b], of_a, [REPEAT])
    with pytest.raises(InterfaceError, match=r"takes 2 gw.Samplers \(a, s\), but got 3"):
        pack(entry, (a, b, *[LINEAR] * 3), None, False)


@pytest.mark.parametrize("entry", [shader(a=combined(PLAIN)), shader(a=PLAIN, s=SamplerType("s"))])
def test_integers_cannot_be_filtered(entry):
    with pytest.raises(InterfaceError, match=r"rgba8uint.*a linear sampler cannot"):
        pack(entry, (image("rgba8uint"), LINEAR), None, False)


def test_vulkan_s_coordinates_in_texels_need_a_plain_image():
    entry = shader(a=combined(image_type("1d_array", "sampled")))
    with pytest.raises(InterfaceError, match="not normalized only for a 1-D or 2-D image"):
        pack(entry, (image(), Sampler(normalized=False)), None, False)


def test_an_opencl_image_that_is_only_fetched_from_is_known():
    text = (KERNELS / "two_samplers.cl").read_text()
    parameters = tuple(Parameter(name, "texture", PLAIN) for name in "ab")
    entry = with_image_uses(EntryPoint("filters", None, parameters), read_declarations(text, {}), text)
    assert LINEAR_FILTER in entry.calls
    assert [each.type.unfiltered for each in entry.parameters] == [False, True]

    shadowing = (*parameters, Parameter("exact", "sampler", SamplerType("sampler_t")))
    entry = with_image_uses(EntryPoint("filters", None, shadowing), read_declarations(text, {}), text)
    assert not entry.parameters[1].type.unfiltered


@pytest.mark.parametrize(
    ("body", "integers"),
    [
        ("read_imagef(a, s, p + 1);", True),
        ("read_imagef(a, s, p.yx);", True),
        ("read_imagef(a, s, p.x + 1);", True),
        ("read_imagef(a, s, p.x * uv);", False),
        ("read_imagef(a, s, p.x < 9 ? uv : -uv);", False),
        ("{ int2 at = p; } { float2 at = uv; read_imagef(a, s, at); }", False),
    ],
)
def test_only_plainly_whole_coordinates_change_an_opencl_sampler(body, integers):
    text = f"kernel void k(read_only image2d_t a, sampler_t s) {{ int2 p = 0; float2 uv = 0; {body} }}"
    parameters = (Parameter("a", "texture", PLAIN), Parameter("s", "sampler", SamplerType("sampler_t")))
    entry = with_image_uses(EntryPoint("k", None, parameters), read_declarations(text, {}), text)
    assert entry.parameters[1].type.integer_coordinates == integers


def test_a_wgsl_image_that_is_only_fetched_from_is_known():
    text = """
        @group(0) @binding(0) var a: texture_2d<f32>;
        @group(0) @binding(1) var b: texture_2d<f32>;
        @group(0) @binding(2) var s: sampler;
        fn look(at: vec2f, table: texture_2d<f32>) -> vec4f { return textureSampleLevel(table, s, at, 0); }
        @compute @workgroup_size(1) fn main() { _ = look(textureLoad(b, vec2i(), 0).xy, a); }
    """
    (entry,) = read_wgsl(text, Source(KERNELS / "k.wgsl")).entry_points
    assert [each.type.unfiltered for each in entry.bindings[:2]] == [False, True]


def test_a_wrong_name_gets_the_near_one():
    with pytest.raises(WorkloadError, match="rgba8unorm"):
        format_named("rgba8")
    with pytest.raises(InputError, match="'linear'"):
        Sampler("bilinear")
    assert Sampler(address="mirror-repeat") == Sampler(address="mirror_repeat")


@pytest.mark.parametrize("format", [each for each in FORMATS.values() if each.normalized], ids=str)
def test_values_are_stored_to_within_half_a_step(format):
    values = np.random.default_rng(0).uniform(-1.2, 1.2, (500, len(format.channels)))
    seen, clamped = format.decode(format.encode("i", values)), values.clip(*format.range)
    assert (np.abs(seen - clamped) <= 0.51 * format.step(clamped)).all()
