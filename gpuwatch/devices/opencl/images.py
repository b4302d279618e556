"""Images and samplers, and the copies between an image and the buffer that holds its texels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from gpuwatch.devices.errors import Failure
from gpuwatch.devices.images import ImageCache, ImageSpec, Texels
from gpuwatch.devices.opencl.discovery import is_pocl_cpu
from gpuwatch.devices.opencl.status import device_error
from gpuwatch.workloads.images.sampler import Sampler

_native: Any = cl._cl  # `create_image` cannot give a 1-D array its layers.
_SRGB_ORDERS = {"rgba": 0x10C1, "bgra": 0x10C2}  # CL_sRGBA and CL_sBGRA.
_CHANNEL_TYPES = {"unorm-srgb": "UNORM", "uint": "UNSIGNED", "sint": "SIGNED"}
_ADDRESS_MODES = {"mirror_repeat": "mirrored_repeat", "clamp_to_border": "clamp"}


@dataclass(frozen=True, slots=True)
class OpenCLImage:
    handle: Any
    buffer: cl.Buffer | None  # That of an `image1d_buffer_t`.


class Images(ImageCache[OpenCLImage]):
    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(self._make, lambda image: image.handle.release())
        self._queue = queue
        self._samplers: dict[Sampler, cl.Sampler] = {}

    def sampler(self, sampler: Sampler) -> cl.Sampler:
        if sampler not in self._samplers:
            address = getattr(
                cl.addressing_mode, _ADDRESS_MODES.get(sampler.address, sampler.address).upper()
            )
            filter = getattr(cl.filter_mode, sampler.filter.upper())
            self._samplers[sampler] = cl.Sampler(
                self._queue.context, bool(sampler.normalized), address, filter
            )
        return self._samplers[sampler]

    def copy(self, buffer: cl.Buffer, texels: Texels, inward: bool) -> Any:
        """Return the event."""
        image, spec, offset, queue = self[texels.spec], texels.spec, texels.span.offset, self._queue
        if image.buffer is not None:
            ends = (buffer, image.buffer, offset, 0) if inward else (image.buffer, buffer, 0, offset)
            return _native._enqueue_copy_buffer(queue, *ends[:2], spec.nbytes, *ends[2:])
        if spec.view == "1d_array":
            return self._copy_through_host(buffer, texels, inward)
        origin, region = (0, 0, 0), spec.extent
        if inward:
            return _native._enqueue_copy_buffer_to_image(queue, buffer, image.handle, offset, origin, region)
        return _native._enqueue_copy_image_to_buffer(queue, image.handle, buffer, origin, region, offset)

    def _copy_through_host(self, buffer: cl.Buffer, texels: Texels, inward: bool) -> Any:
        """NVIDIA's driver refuses every copy between a buffer and a 1-D array."""
        spec, offset, queue = texels.spec, texels.span.offset, self._queue
        image, host = self[spec].handle, np.empty(spec.nbytes, np.uint8)
        place = {"origin": (0, 0, 0), "region": (spec.extent[0], spec.extent[2], 1)}
        if inward:
            cl.enqueue_copy(queue, host, buffer, src_offset=offset)
            return _native._enqueue_write_image(queue, image, hostbuf=host, **place)
        _native._enqueue_read_image(queue, image, hostbuf=host, **place)
        return cl.enqueue_copy(queue, buffer, host, dst_offset=offset)

    def _make(self, spec: ImageSpec) -> OpenCLImage:
        context, format = self._queue.context, _format(spec)
        flags = cl.mem_flags.READ_WRITE if spec.storage else cl.mem_flags.READ_ONLY
        kind = getattr(cl.mem_object_type, "IMAGE" + spec.view.replace("buffer", "1d_buffer").upper())
        try:
            offered = cl.get_supported_image_formats(context, flags, kind)
            if format not in [(each.channel_order, each.channel_data_type) for each in offered]:
                raise spec.lacking()
            if str(spec.format) == "r16float" and is_pocl_cpu(self._queue.device):
                raise spec.lacking(" (PoCL lists it, but reads junk from it and writes nothing)")
            spec.check_extent(self._most(spec.view))
            buffer = cl.Buffer(context, flags, spec.nbytes) if spec.view == "buffer" else None
            descriptor = _native.ImageDescriptor()
            descriptor.image_type = kind
            descriptor.shape = spec.extent if spec.view == "3d" else spec.extent[:2]
            descriptor.array_size = spec.extent[2] if spec.view.endswith("array") else 0
            descriptor.pitches = 0, 0
            descriptor.num_mip_levels = descriptor.num_samples = 0
            descriptor.buffer = buffer
            handle = cl.Image.__new__(cl.Image)
            _native.Image._custom_init(handle, context, flags, cl.ImageFormat(*format), descriptor, None)
        except cl.Error as error:
            raise device_error(error, Failure.ALLOCATION) from None
        return OpenCLImage(handle, buffer)

    def _most(self, view: str) -> tuple[int, int, int]:
        device = self._queue.device
        if view == "3d":
            return device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth
        if view == "buffer":
            return device.image_max_buffer_size, 1, 1
        return device.image2d_max_width, device.image2d_max_height, device.image_max_array_size


def _format(spec: ImageSpec) -> tuple[int, int]:
    format = spec.format
    order = (
        _SRGB_ORDERS[format.channels] if format.srgb else getattr(cl.channel_order, format.channels.upper())
    )
    if format.encoding == "float":
        return order, cl.channel_type.HALF_FLOAT if format.bits == 16 else cl.channel_type.FLOAT
    kind = _CHANNEL_TYPES.get(format.encoding, format.encoding.upper())
    return order, getattr(cl.channel_type, f"{kind}_INT{format.bits}")
