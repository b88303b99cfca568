"""A pretend cuda:0, on which the lines that only a GPU reaches can run.

Every tensor is really on the CPU. One is "on the device" if its storage bears a mark, which a
torch function mode passes from inputs to outputs. As on a GPU, it is an error to mix the two kinds,
to give a Triton kernel an unmarked tensor, or to give NumPy a marked one.

It shows nothing of torch.compile, NCCL, the order of streams, or nvJPEG's pixels.
"""

import threading
import time
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ffcv_dsbias.loader.engines import nvjpeg_engine
from ffcv_dsbias.loader.gpu import augment, launch, resize
from ffcv_dsbias.loader.runtime.side_stream import side_stream_for

from triton_interpreter import speed_up_interpreter

CUDA = torch.device("cuda", 0)
ANSWERS = {Tensor.device: CUDA, Tensor.is_cuda: True, Tensor.is_cpu: False}
MAY_MIX = {"copy_", "__getitem__", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"}


def is_marked(tensor):
    return getattr(tensor.untyped_storage(), "on_pretend_gpu", False)


def mark(values):
    for tensor in tree_leaves(values):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().on_pretend_gpu = True
    return values


def is_cuda(device):
    return device is not None and torch.device(device).type == "cuda"


def moved(tensor, *arguments, copy=False, **options):
    """Tensor.to."""
    if arguments and isinstance(arguments[0], Tensor):
        other = arguments[0]
        arguments = (CUDA if is_marked(other) else "cpu", other.dtype)
    device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **options)
    to_gpu = is_marked(tensor) if device is None else is_cuda(device)
    copy = copy or to_gpu != is_marked(tensor)
    result = tensor.to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
    return mark(result) if to_gpu else result


class Marks(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if name == "__get__" and is_marked(args[0]) and function.__self__ in ANSWERS:
            return ANSWERS[function.__self__]
        if name in ("to", "cpu"):
            return moved(*args, **kwargs) if name == "to" else moved(args[0], "cpu")
        if name == "_parse_to":
            return function(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        on_gpu = any(map(is_marked, tensors))
        if on_gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in MAY_MIX and (name == "copy_" or is_marked(args[0]) or "item" not in name):
            on_gpu = is_marked(args[0])
        elif on_gpu and any(tensor.ndim and not is_marked(tensor) for tensor in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            on_gpu = is_cuda(kwargs["device"])
            kwargs["device"] = "cpu"
        kwargs.pop("pin_memory", None)
        result = function(*args, **kwargs)
        return mark(result) if on_gpu else result


class Event:
    def __init__(self, **_):
        self.record()

    def record(self):
        self.time = time.perf_counter()

    def synchronize(self):
        pass

    def elapsed_time(self, end):
        return 1000 * (end.time - self.time)


class Stream:
    def __init__(self, *_, **__):
        pass

    def synchronize(self):
        pass

    def record_event(self):
        return Event()

    def wait_event(self, event):
        assert isinstance(event, Event)

    def is_capturing(self):
        return False


def record_stream(tensor, stream):
    assert tensor.is_cuda and isinstance(stream, Stream)


class Device(nullcontext):
    def __init__(self, _device):
        super().__init__()


def interpret(kernel, grid, *tensors, **constants):
    """Triton's interpreter truncates where a GPU rounds, so it writes 16-bit floats as float32."""
    with torch._C.DisableTorchFunction():
        if not all(map(is_marked, tensors)):
            raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
        wide = [t.float() if t.dtype in (torch.bfloat16, torch.float16) else t for t in tensors]
        launch.launch(kernel, grid, *wide, **constants)
        for tensor, result in zip(tensors, wide, strict=True):
            if tensor is not result:
                tensor.copy_(result)


@contextmanager
def pretend_cuda(patch):
    """`patch` is pytest's monkeypatch."""
    speed_up_interpreter(patch)
    generator = torch.Generator()
    cuda = {
        "Event": Event,
        "Stream": Stream,
        "_lazy_init": lambda: None,
        "_sleep": lambda _: None,
        "current_device": lambda: 0,
        "current_stream": Stream,
        "default_generators": (generator,),
        "device": Device,
        "device_count": lambda: 1,
        "empty_cache": lambda: None,
        "get_device_capability": lambda *_: (9, 0),
        "get_device_name": lambda *_: "a pretend GPU",
        "get_rng_state": lambda *_: generator.get_state(),
        "is_available": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": lambda *_: (1 << 26, 1 << 26),
        "set_rng_state": lambda state, *_: generator.set_state(state),
        "stream": Device,
        "synchronize": lambda *_: None,
    }
    for name, value in cuda.items():
        patch.setattr(torch.cuda, name, value)
    patch.setattr(torch.accelerator, "current_stream", Stream)
    patch.setattr(Tensor, "record_stream", record_stream)
    patch.setattr(torch.backends.mkldnn, "enabled", False)  # whose bf16 has faults
    autocast = torch.autocast
    patch.setattr(torch, "autocast", lambda _device, *a, **k: autocast("cpu", *a, **k))
    patch.setattr(torch, "compile", lambda function, **_: function)
    patch.setattr(augment, "launch", interpret)
    patch.setattr(resize, "launch", interpret)
    patch.setenv("TRITON_CACHE_DIR", "unused")
    package, decode = nvjpeg_engine.find_decoder()

    def decode_to(jpegs, device):
        return [image.to(device) for image in decode(jpegs, torch.device("cpu"))]

    patch.setattr(nvjpeg_engine, "find_decoder", lambda: (package, decode_to))
    start = threading.Thread._bootstrap_inner

    def start_with_marks(thread):
        with Marks():
            start(thread)

    patch.setattr(threading.Thread, "_bootstrap_inner", start_with_marks)
    try:
        with Marks():
            yield CUDA
    finally:
        side_stream_for.cache_clear()
