"""Where torch's operators are less precise than the types of their tensors suggest."""

import torch

from gpuwatch.judge.evidence import CallLog

_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "addbmm")
_CONVOLUTIONS = ("convolution", "convolution_backward")
_RECURRENT = ("_cudnn_rnn", "_cudnn_rnn_backward")
_REDUCTION_SETTINGS = {
    torch.float16: "allow_fp16_reduced_precision_reduction",
    torch.bfloat16: "allow_bf16_reduced_precision_reduction",
}


def note_precision(log: CallLog, operator: str, dtype: torch.dtype, device_type: str) -> None:
    name, backends = str(dtype).removeprefix("torch."), torch.backends
    if setting := _REDUCTION_SETTINGS.get(dtype):
        log.narrow_types.setdefault(name, f"the function works on tensors of {name}")
    if device_type != "cuda":
        return
    if setting and operator == "cumsum":
        log.narrow_sums = f"On a GPU, torch's cumsum adds up in {name}; give it dtype=torch.float32."
    elif setting and operator in _PRODUCTS and getattr(backends.cuda.matmul, setting):
        log.narrow_sums = f"cuBLAS may add up in {name}, since torch.backends.cuda.matmul.{setting} is on."
    elif dtype != torch.float32:
        return
    elif operator in _PRODUCTS and backends.cuda.matmul.fp32_precision == "tf32":
        log.narrow_types["tf32"] = "torch is set to multiply matrices in TF32"
    elif operator in _CONVOLUTIONS and backends.cudnn.conv.fp32_precision == "tf32":
        log.narrow_types["tf32"] = "cuDNN convolves in TF32, unless torch.backends.cudnn forbids it"
    elif operator in _RECURRENT and backends.cudnn.rnn.fp32_precision == "tf32":
        log.narrow_types["tf32"] = "cuDNN's recurrent layers use TF32, unless torch.backends.cudnn forbids it"
