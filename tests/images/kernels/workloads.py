"""One resampling kernel in each language, put to many uses. The test writes a copy for each format."""

import numpy as np

import gpuwatch as gw

SHAPE = {"dims": {"h": [13], "w": [21]}, "seeds": [0], "patterns": ["normal"]}
PAD = {"clamp_to_edge": "edge", "repeat": "wrap", "mirror_repeat": "symmetric", "clamp_to_border": "constant"}
FAULTS = ["none", "last_row", "no_centre", "bgra", "opaque", "truncated", "dimmed", "one_step", "flipped"]
MODES = [*FAULTS, "coarse"]


def resampled(image, scale=1.0, offset=0.0, filter="linear", address="clamp_to_edge"):
    margin = 2 * max(image.shape)
    for axis in (0, 1):
        at = (np.arange(image.shape[axis]) + 0.5) * scale + offset + margin
        padded = np.pad(image, [(margin * (each == axis),) * 2 for each in range(3)], PAD[address])
        at = np.floor(at) if filter == "nearest" else at - 0.5
        low = np.floor(at).astype(int)
        weight = (at - low).reshape(-1, *[1] * (2 - axis))
        image = padded.take(low, axis) * (1 - weight) + padded.take(low + 1, axis) * weight
    return image


def picture(case, format="rgba8unorm"):
    return case.input("src", case.draw((case.dims["h"], case.dims["w"], 4), low=0, high=1), image=format)


def launch(case, src, dst, sampler, scale=1.0, offset=0.0, fault="none"):
    kernel = gw.Kernel(*(f"{dst.image}.{ending}" for ending in ("comp", "wgsl", "cl")))
    threads = dst.shape[1], dst.shape[0]
    case.launch(kernel, src, sampler, dst, scale, offset, MODES.index(fault), threads=threads, local=(8, 8))


@gw.workload(
    **SHAPE,
    params={
        "format": ["rgba8unorm", "rgba16float", "rgba32float"],
        "filter": ["nearest", "linear"],
        "address": ["clamp_to_edge", "repeat", "mirror_repeat"],
    },
)
def sampling(case):
    format, filter, address = (case.params[name] for name in ("format", "filter", "address"))
    src = picture(case, format)
    dst = case.output("dst", src.shape, image="rgba32float")
    coarse = filter == "linear" and case.device.kind == "cpu"  # A card needs no help with that.
    launch(case, src, dst, gw.Sampler(filter, address), 1.3713, -3.1, "coarse" if coarse else "none")
    case.expect(dst, lambda src: resampled(src, 1.3713, -3.1, filter, address))


@gw.workload(**SHAPE, params={"fault": FAULTS})
def faults(case):
    """What is planted in the kernel. The faults of one step show only where no filter blurs them."""
    fault = case.params["fault"]
    src = picture(case)
    dst = case.output("dst", src.shape, image="rgba8unorm")
    launch(
        case, src, dst, gw.Sampler("nearest" if fault in ("truncated", "one_step") else "linear"), fault=fault
    )
    case.expect(dst, lambda src: src * (0.9 if fault == "truncated" else 1))


@gw.workload(**SHAPE, params={"fault": ["nearest", "linear", "repeat"]})
def wrong_sampler(case):
    fault = case.params["fault"]
    src = picture(case)
    dst = case.output("dst", src.shape, image="rgba8unorm")
    sampler = gw.Sampler("linear", "repeat") if fault == "repeat" else gw.Sampler(fault)
    launch(case, src, dst, sampler, 1.0, 0.3)
    case.expect(dst, lambda src: resampled(src, 1.0, 0.3, "nearest" if fault == "linear" else "linear"))


@gw.workload(
    **SHAPE, params={"format": ["rgba8unorm", "rgba16float"], "fault": ["none", "dimmed", "last_row"]}
)
def two_passes(case):
    """The reference knows nothing of the image in between."""
    src = picture(case)
    middle = case.scratch("middle", src.shape, image=case.params["format"])
    dst = case.output("dst", src.shape, image="rgba8unorm")
    launch(case, src, middle, gw.Sampler("linear"), 1.0, 0.3, case.params["fault"])
    launch(case, middle, dst, gw.Sampler("linear"), 1.0, 0.1)
    case.expect(dst, lambda src: resampled(resampled(src, 1.0, 0.3), 1.0, 0.1))


@gw.workload(**SHAPE, params={"fault": ["none", "one_step"]})
def steps(case):
    """With a snapshot, each pass is held to its own step."""
    src = picture(case)
    middle = case.output("middle", src.shape, image="rgba8unorm")
    dst = case.inout("dst", np.zeros(src.shape, np.uint8), image="rgba8unorm")
    launch(case, src, middle, gw.Sampler(), fault="dimmed")
    first = case.snapshot("first", middle)
    case.write(middle, [1.0, 0.5, 0.25, 0.0], at=8)
    case.snapshot("patched", middle)
    launch(case, middle, dst, gw.Sampler(), fault=case.params["fault"])
    case.expect(first, lambda src: 0.9 * src)
    case.expect(dst, lambda patched: patched)
    case.check("the host's texel arrives", lambda dst: np.allclose(dst[0, 2], [1, 0.5, 0.25, 0], atol=0.002))


@gw.workload(**SHAPE, params={"format": ["bgra8unorm", "rgba8unorm-srgb", "rgba8snorm", "rgba16unorm"]})
def conversions(case):
    src = case.input("src", case.draw((case.dims["h"], case.dims["w"], 4)), image=case.params["format"])
    dst = case.output("dst", src.shape, image="rgba32float")
    launch(case, src, dst, gw.Sampler())
    case.expect(dst, lambda src: src)


@gw.workload(
    **SHAPE, params={"format": ["rgba8unorm", "rgba32float"], "smooth": [False, True], "gain": [1, 1.5]}
)
def difference(case):
    y, x = np.mgrid[: case.dims["h"], : case.dims["w"]]
    waves = 0.5 + 0.4 * np.sin(0.21 * x + 0.17 * y)[..., None] * [1, 0.5, 0.2, 0.9]
    src = case.input(
        "src", waves if case.params["smooth"] else case.rng.random(waves.shape), image=case.params["format"]
    )
    out = case.output("out", src.shape)
    case.launch(
        "difference.comp",
        src,
        gw.Sampler("linear"),
        out,
        0.3117,
        case.params["gain"],
        2,
        threads=x.shape[::-1],
    )
    case.expect(out, lambda src: resampled(src, 1, 0.3117) - resampled(src, 1, -0.3117))


@gw.workload(**SHAPE, params={"white": [1.0, 0.99]})
def hlsl(case):
    src = picture(case)
    dst = case.output("dst", src.shape, image="rgba8unorm")
    kernel = gw.Kernel("invert.hlsl", defines={"WHITE": case.params["white"]})
    case.launch(kernel, src, dst, threads=src.shape[1::-1])
    case.expect(dst, lambda src: 1 - src)


def invert_in_hlsl(case, declared, statements, *others):
    text = f"""Texture2D src : register(t0); {declared}
    [numthreads(1, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {{ {statements} }}"""
    src = picture(case)
    dst = case.inout("dst", np.ones(src.shape), image="rgba8unorm")
    case.launch(gw.Kernel(source=text, language="hlsl"), src, dst, *others, threads=src.shape[1::-1])
    case.expect(dst, lambda src: 1 - src)


@gw.workload(**SHAPE)
def hlsl_helper(case):
    helper = "void put(RWTexture2D<float4> image, uint2 at, float4 texel) { image[at] = texel; }"
    invert_in_hlsl(
        case, f"RWTexture2D<float4> dst : register(u1); {helper}", "put(dst, id.xy, 1 - src[id.xy]);"
    )


@gw.workload(**SHAPE, params={"how": ["two_widths", "comment", "stated", "misstated"]})
def hlsl_formats(case):
    dst, invert = "RWTexture2D<float4> dst : register(u1);", "dst[id.xy] = 1 - src[id.xy];"
    match case.params["how"]:
        case "two_widths":
            red = case.output("red", (case.dims["h"], case.dims["w"]), image="r16float")
            declared = f"{dst} RWTexture2D<float> red : register(u2);"
            invert_in_hlsl(case, declared, f"{invert} red[id.xy] = 0.5;", red)
            case.expect(red, 0.5)
        case "comment":
            invert_in_hlsl(case, f'/* [[vk::image_format("r32f")]] */ {dst}', invert)
        case "stated":
            invert_in_hlsl(case, f'[[vk::image_format("rgba8")]] {dst}', "dst[id.xy] -= src[id.xy];")
        case "misstated":
            invert_in_hlsl(case, f"[[spv::format_rgba16f]] {dst}", invert)


@gw.workload(**SHAPE, params={"reference": ["texels", "rounded", "answer", "view", "overflowing", "other"]})
def references(case):
    values = case.rng.integers(0, 256, (case.dims["h"], case.dims["w"], 4), np.uint8)
    src = case.input(
        "src",
        values * (2 / 255 if case.params["reference"] == "overflowing" else 1 / 255),
        image="rgba32float",
    )
    dst = case.output("dst", src.shape, image="rgba8unorm")
    launch(case, src, dst, gw.Sampler(), fault="dimmed")
    match case.params["reference"]:
        case "texels":
            case.expect(dst, lambda src: np.rint(0.9 * src * 255).astype(np.uint8))
        case "rounded":
            case.expect(dst, lambda src: np.rint(0.9 * src * 255) / 255)
        case "answer":
            case.expect(dst, 0.9 * values / 255)
        case "view":
            case.expect(dst, lambda src: 0.9 * src.sum(axis=1), view=lambda dst: dst.sum(axis=1))
        case "overflowing":
            case.expect(dst, lambda src: 0.9 * src)
        case "other":
            exact = case.output("exact", src.shape, image="rgba32float")
            launch(case, src, exact, gw.Sampler(), fault="dimmed")
            case.expect(dst, exact)


@gw.workload(**SHAPE, params={"row": [0, 1]})
def depth(case):
    src = case.input("src", case.draw((case.dims["h"], case.dims["w"]), low=0, high=1), image="depth32float")
    out = case.output("out", src.shape)
    case.launch("depth.wgsl", src, gw.Sampler(), out, case.params["row"], groups=src.shape[::-1])
    case.expect(out, lambda src: 2 * src, atol=0)


@gw.workload(**SHAPE, params={"passes": [40]})
def fading(case):
    """Dark texels stop fading once a pass takes less than half a step from them."""
    a = case.inout("a", case.draw((case.dims["h"], case.dims["w"], 4), low=0, high=1), image="rgba8unorm")
    b = case.scratch("b", a.shape, image="rgba8unorm")
    for _ in range(case.params["passes"] // 2):
        launch(case, a, b, gw.Sampler(), fault="dimmed")
        launch(case, b, a, gw.Sampler(), fault="dimmed")
    case.expect(a, lambda a: a * 0.9 ** case.params["passes"])


@gw.workload(**SHAPE)
def beside_a_filter(case):
    src = picture(case)
    dst = case.output("dst", src.shape, image="rgba8unorm")
    case.launch(gw.Kernel("two_samplers.cl", entry="truncates"), src, dst, groups=(21, 13), local=(1, 1))
    case.expect(dst, lambda src: 0.9 * src)


@gw.workload(**SHAPE, params={"mistake": ["bgr", "neighbour", "in_steps", "saturated", "unwritten"]})
def mistakes(case):
    how, values = case.params["mistake"], case.rng.random((12, 20, 4))
    src = case.input("src", values * (255 if how == "saturated" else 1), image="rgba8unorm")
    shape = (6, 10, 4) if how == "neighbour" else src.shape
    dst = case.output("dst", shape, image="rgba8unorm")
    if how == "unwritten":
        middle = case.scratch("middle", shape, image="rgba8unorm")
        case.launch("mistakes.comp", src, middle, 0, threads=(20, 11))
        src = middle
    case.launch("mistakes.comp", src, dst, {"bgr": 1, "neighbour": 2}.get(how, 0), threads=shape[1::-1])
    references = {
        "bgr": lambda src: (src @ [0.3, 0.6, 0.1, 0])[..., None].repeat(4, -1),
        "neighbour": lambda src: src[::2, ::2],
        "in_steps": lambda src: 255 * src,
    }
    case.expect(dst, references.get(how, lambda src: src), where=np.ones(shape[:2], bool))


@gw.workload(**SHAPE)
def rounded_products(case):
    src = picture(case, "rgba32float")
    dst = case.output("dst", (13 * 16, 21 * 16, 4), image="rgba32float")
    case.launch("mistakes.comp", src, gw.Sampler("linear"), dst, 3, threads=dst.shape[1::-1])

    def enlarged(src):
        for axis in (0, 1):
            texel, part = np.divmod(np.arange(16 * src.shape[axis]), 16)
            weight = ((part + 0.5) / 16 * 255.4 / 256).reshape(-1, *[1] * (2 - axis))
            src = src.take(texel, axis) * (1 - weight) + src.take(texel + 1, axis, mode="clip") * weight
        return src

    case.expect(dst, enlarged)


@gw.workload(**SHAPE, params={"gain": [1, 1.001]})
def two_results(case):
    src = picture(case)
    x = case.input("x", case.draw(src.shape[:2], low=0, high=1))
    sampled, scaled = case.output("sampled", src.shape), case.output("scaled", x.shape)
    arguments = src, gw.Sampler("linear"), x, sampled, scaled, case.params["gain"]
    case.launch("two_results.comp", *arguments, groups=x.shape[::-1])
    case.expect(sampled, lambda src: src)
    case.expect(scaled, lambda x: x)


@gw.workload(**SHAPE, params={"reference": ["filtered", "srgb"], "fault": ["none", "dimmed"]})
def buffer_as_reference(case):
    filtered = case.params["reference"] == "filtered"
    src = other = picture(case, "rgba32float" if filtered else "rgba8unorm-srgb")
    dst = case.output("dst", src.shape, image="rgba32float")
    launch(case, src, dst, gw.Sampler(), fault=case.params["fault"])
    if filtered:  # Less than one step of a weight from the texels' centres.
        other = case.output("other", src.shape, image="rgba32float")
        launch(case, src, other, gw.Sampler("linear"), offset=0.003)
    case.expect(dst, other)


MISUSES = ["format", "sample_type", "channels", "shape", "buffer", "swapped", "input", "no_sampler", "values"]


@gw.workload(**SHAPE, params={"misuse": MISUSES})
def misuse(case):
    how, shape = case.params["misuse"], (4, 6, 4)
    data = np.zeros({"channels": (4, 6, 3), "shape": (2, *shape)}.get(how, shape))
    formats = {"sample_type": "rgba8uint", "values": "rgba8uint", "buffer": None}
    src = case.input("src", data - (how == "values"), image=formats.get(how, "rgba8unorm"))
    dst = case.output("dst", shape, image="rgba16float" if how == "format" else "rgba8unorm")
    other = case.input("other", np.zeros(shape), image="rgba8unorm")
    sampler = gw.Sampler()
    arguments = {
        "swapped": (dst, sampler, case.scratch("s", shape, image="rgba8unorm")),
        "input": (src, sampler, other),
        "no_sampler": (src, dst),
    }
    kernel = gw.Kernel("rgba8unorm.comp", "rgba8unorm.wgsl", "rgba8unorm.cl")
    case.launch(kernel, *arguments.get(how, (src, sampler, dst)), 1.0, 0.0, 0, threads=(6, 4), local=(8, 8))
    case.expect(dst, lambda src: src)
