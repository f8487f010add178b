"""Makes Triton's `do_bench`, and so the autotuners of Triton and `torch.compile`, time a function once.

The original repeats it hundreds of times against noise, each time after a kernel that fills 256 MB. That would take
hours here, and the model has no noise. `python.rs` makes PyTorch call `install` when it is imported.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import torch

MODULE = "triton.testing"


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[torch.Tensor] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> float | list[float]:
    """The model's time for `fn` with an empty L2, in milliseconds."""
    cuda: Any = torch.cuda
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    with cuda.nvtx.range("do_bench"):
        # The first call may compile or tune.
        fn()
        for tensor in grad_to_none or []:
            tensor.grad = None
        _empty_l2()
        start.record()
        fn()
        end.record()
    end.synchronize()
    time: float = start.elapsed_time(end)
    if quantiles is not None:
        return time if len(quantiles) == 1 else [time] * len(quantiles)
    return [time] if return_mode == "all" else time


def _empty_l2() -> None:
    """A memset evicts as a kernel would, and has no instructions to record."""
    size = 2 * torch.cuda.get_device_properties().L2_cache_size
    buffer = torch.empty(size, dtype=torch.uint8, device="cuda")
    address, stream = ctypes.c_uint64(buffer.data_ptr()), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    ctypes.CDLL("libcuda.so.1").cuMemsetD8Async(address, 0, ctypes.c_size_t(size), stream)


class _Finder:
    """Replaces the function when its module is imported, which most scripts never do."""

    def find_spec(self, name: str, path: Sequence[str] | None, _target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == MODULE else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_replace(module: ModuleType) -> None:
                execute(module)
                _replace(module)

            loader.exec_module = execute_and_replace
        return spec


def _replace(module: ModuleType) -> None:
    vars(module)["do_bench"] = do_bench


def install() -> None:
    if MODULE in sys.modules:
        _replace(sys.modules[MODULE])
    else:
        sys.meta_path.insert(0, _Finder())
