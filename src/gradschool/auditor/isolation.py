"""Run somebody's code many times, the same way each time, and leave nothing changed."""

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor


@contextmanager
def isolated() -> Iterator[None]:
    """Record gradients whatever the caller's mode, keep quiet, and restore the generators."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for generator in _torch_generators():
            stack.callback(generator.set_state, generator.get_state())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(torch.autograd.set_detect_anomaly(False))
        stack.enter_context(np.errstate(all="ignore"))
        yield


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    for generator in _torch_generators():
        generator.manual_seed(seed)


def _torch_generators() -> list[torch.Generator]:
    return [torch.default_generator, *torch.cuda.default_generators]


@contextmanager
def borrowed(tensors: Sequence[Tensor]) -> Iterator[None]:
    """Let the block point `.data` at copies: each tensor gets its own memory and `.grad` back."""
    originals = [
        (tensor, tensor.data, tensor.grad if tensor.is_leaf else None) for tensor in tensors
    ]
    try:
        for tensor, _, grad in originals:
            if grad is not None:
                tensor.grad = None
        yield
    finally:
        for tensor, data, grad in originals:
            tensor.data = data
            if tensor.is_leaf:
                tensor.grad = grad
