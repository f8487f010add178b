"""Puts an NVTX range around each layer of a PyTorch model, so that reports group kernels by layer.

Run an unedited script as `python -m warpline.layers SCRIPT [ARGUMENT...]`, or call `mark()` in it.
"""

import functools
import os
import runpy
import sys
import threading
from typing import Any

import torch
from torch.autograd.graph import Node
from torch.cuda import nvtx
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils._pytree import tree_leaves


class _Calls(threading.local):
    """The modules that one thread is inside."""

    def __init__(self) -> None:
        self.path: list[str] = []
        # What the outermost module calls its parts, by their ids.
        self.names: dict[int, str] = {}


_calls = _Calls()


@functools.cache
def mark() -> None:
    """From now on, each call of a module is a range, and so are its backward pass and an optimiser's step."""
    # Hooks on single modules would keep `nn.Transformer` from its fused kernels.
    register_module_forward_pre_hook(_enter)
    register_module_forward_hook(_leave, always_call=True)
    register_optimizer_step_pre_hook(lambda optimizer, *_: _push([f"{type(optimizer).__name__}.step"]))
    register_optimizer_step_post_hook(lambda *_: _pop(1))


def _enter(module: torch.nn.Module, inputs: object) -> None:
    # `torch.compile` fuses layers, and would be kept from that by a range between them.
    if torch.compiler.is_compiling():
        return
    if not _calls.path:
        _calls.names = {id(part): name for name, part in module.named_modules()}
    _mark_backward(inputs)
    _calls.path.append(_calls.names.get(id(module)) or type(module).__name__)
    _push(_calls.path[-1:])


def _leave(_module: torch.nn.Module, _inputs: object, outputs: object) -> None:
    if torch.compiler.is_compiling() or not _calls.path:
        return
    _mark_backward(outputs)
    _calls.path.pop()
    _pop(1)


def _mark_backward(values: object) -> None:
    """Gives the current path to each step of the backward pass that leads to `values` and has none yet."""
    path = ["backward", *_calls.path]
    pending: list[Node | None] = [value.grad_fn for value in tree_leaves(values) if isinstance(value, torch.Tensor)]
    while pending:
        step: Any = pending.pop()
        if step is not None and __name__ not in step.metadata:
            step.metadata[__name__] = True
            step.register_prehook(lambda _: _push(path))
            step.register_hook(lambda *_: _pop(len(path)))
            pending.extend(earlier for earlier, _ in step.next_functions)


def _push(names: list[str]) -> None:
    for name in names:
        nvtx.range_push(name)  # type: ignore[no-untyped-call]


def _pop(count: int) -> None:
    for _ in range(count):
        nvtx.range_pop()  # type: ignore[no-untyped-call]


def _main() -> None:
    if len(sys.argv) < 2 or not os.path.isfile(sys.argv[1]):
        sys.exit("usage: python -m warpline.layers SCRIPT [ARGUMENT...], where SCRIPT is a file")
    mark()
    # The script sees what it would if Python had started it.
    del sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _main()
