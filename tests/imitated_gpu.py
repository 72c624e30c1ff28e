"""A CUDA device imitated on the CPU, so that the GPU path is tested on every machine.

It keeps two rules of a real one. A tensor is on the device or the host, and the two do not mix.
A captured graph repeats its operations on the same memory, without running any Python.
It says nothing of speed, races between streams, the allocator, cuDNN or Triton.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch._C import DisableTorchFunction
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import fbod
from fbod.training.optimizers import Optimizer

CUDA, CPU = torch.device("cuda"), torch.device("cpu")
FREE_BYTES = 2**36
WAITING = ("_local_scalar_dense", "nonzero", "masked_select")  # these read the device's memory
UNCHECKED = ("__set__", "_parse_to", "_has_compatible_shallow_copy_type", "backward")
COPYING = ("to", "cpu", "as_tensor", "tensor")


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def is_on_device(value):
    with DisableTorchFunction():
        return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "on_device")


def put_on_device(values):
    """The mark is on the storage, so that views share it."""
    with DisableTorchFunction():
        for tensor in tensors_in(values):
            tensor.untyped_storage().on_device = True
    return values


class Graph(TorchDispatchMode):
    capturing = False

    def __init__(self):
        super().__init__()
        self.operations, self.replayed = [], False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket.__name__ in WAITING:
            refuse_in_a_capture(operation)
        results = operation(*args, **(kwargs or {}))
        if operation.namespace == "aten" and not operation.is_view:
            with DisableTorchFunction():
                memory = tree_map_only(Tensor, lambda t: t.data, (args, kwargs or {}, results))
            self.operations.append((operation, *memory))
        return results

    def replay(self):
        # A real capture computes nothing. This one did, which stands for the first replay.
        with DisableTorchFunction(), torch.no_grad():
            for operation, args, kwargs, results in self.operations if self.replayed else []:
                fresh = operation(*args, **kwargs)
                for old, new in zip(tensors_in(results), tensors_in(fresh), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)
        self.replayed = True


@contextmanager
def capturing(graph, *_, **__):
    with patch.object(Graph, "capturing", True), graph:
        yield


def refuse_in_a_capture(what):
    if Graph.capturing:
        raise RuntimeError(f"{what} is not permitted when a stream is capturing")


class Stream:
    """Also its events. All work is done by the time that a call returns."""

    def __init__(self, *_):
        pass

    def wait_stream(self, other):
        pass

    def record_event(self):
        return self

    def synchronize(self):
        refuse_in_a_capture("waiting")


class Placement(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in UNCHECKED:
            return function(*args, **kwargs)
        if name == "__get__":
            return self.attribute(function, args[0])
        if name == "pin_memory":
            return args[0].clone()
        if name in ("numpy", "__array__") and is_on_device(args[0]):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if (target := self.device_named(name, args, kwargs)) in ("cpu", "cuda"):
            return self.placed(function, args, kwargs, on_device=target == "cuda")
        if not any(map(is_on_device, tensors_in(args, kwargs))):
            return function(*args, **kwargs)
        if name == "copy_" and not is_on_device(args[0]):
            refuse_in_a_capture("a copy to the host")
            return function(*args, **kwargs)
        self.refuse_mixing(name, args, kwargs)
        return put_on_device(function(*args, **kwargs))

    def attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if name not in ("device", "is_cuda", "is_cpu", "grad") or not is_on_device(tensor):
            return value
        return {"device": CUDA, "is_cuda": True, "is_cpu": False}.get(name, put_on_device(value))

    def device_named(self, name, args, kwargs):
        named = [*(args[1:] if name == "to" else ()), kwargs.get("device")]
        devices = (torch.device(each) for each in named if isinstance(each, str | torch.device))
        return "cpu" if name == "cpu" else next((each.type for each in devices), None)

    def placed(self, function, args, kwargs, on_device):
        if "device" in kwargs:
            kwargs = kwargs | {"device": CPU}
        if function.__name__ == "to":
            args = [CPU if isinstance(each, str | torch.device) else each for each in args]
        result = function(*args, **kwargs)
        if function.__name__ in COPYING and is_on_device(args[0]) != on_device:
            refuse_in_a_capture("a copy between host and device")
            result = result.clone()
        return put_on_device(result) if on_device else result

    def refuse_mixing(self, name, args, kwargs):
        """Scalars and indices may come from the host, and a copy may cross."""
        on_host = [t for t in tensors_in(args, kwargs) if t.dim() and not is_on_device(t)]
        arrays = any(isinstance(leaf, np.ndarray) for leaf in tree_leaves(args))
        if on_host or arrays or name in ("new_tensor", "tolist"):
            refuse_in_a_capture(f"{name} with the host's memory")
        indices = tensors_in(args[1]) if name in ("__getitem__", "__setitem__") else []
        stray = [t for t in on_host if not any(t is index for index in indices)]
        if stray and name != "copy_":
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")


def record_stream(tensor, stream):
    assert is_on_device(tensor), "record_stream of a tensor on the host"


def seeing_the_cpu(function):
    """For torch's own code that chooses its kernel by the device."""

    def call(*args, **kwargs):
        with DisableTorchFunction():
            return function(*args, **kwargs)

    return call


@contextmanager
def imitated_gpu(bfloat16=False):
    """`bfloat16` is the CPU's own, which is slow on some."""
    autocast, learner = torch.autocast, fbod.training.learner
    cuda = {
        "Stream": Stream,
        "current_stream": Stream,
        "stream": lambda _: nullcontext(),
        "CUDAGraph": Graph,
        "graph": capturing,
        "graph_pool_handle": object,
        "mem_get_info": lambda _: (FREE_BYTES, FREE_BYTES),
        "memory_reserved": lambda _: 0,
        "memory_allocated": lambda _: 0,
        "is_bf16_supported": lambda **_: bfloat16,
    }
    with ExitStack() as stack:
        for each in (
            patch.multiple(torch.cuda, **cuda),
            patch.object(torch, "autocast", lambda _, *args, **kw: autocast("cpu", *args, **kw)),
            patch.object(fbod.runtime.device, "gpu_count", lambda: 1),
            patch.object(learner, "clip_grad_norm_", seeing_the_cpu(learner.clip_grad_norm_)),
            patch.object(Optimizer, "step", seeing_the_cpu(Optimizer.step)),
            patch.object(Tensor, "record_stream", record_stream),
            Placement(),
        ):
            stack.enter_context(each)
        yield CUDA
