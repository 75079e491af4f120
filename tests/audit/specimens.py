"""Short ways to write a Function and its example, for the tests of `audit`."""

import zlib

import torch
from torch.autograd import Function
from torch.autograd.function import once_differentiable


def function(forward, backward, once=False):
    """A Function that saves its inputs. `backward` takes the upstream gradients, then those."""

    def saving(ctx, *args):
        ctx.save_for_backward(*[arg if torch.is_tensor(arg) else None for arg in args])
        ctx.rest = [None if torch.is_tensor(arg) else arg for arg in args]
        return forward(*args)

    def reading(ctx, *grads):
        pairs = zip(ctx.saved_tensors, ctx.rest, strict=True)
        return backward(*grads, *[other if saved is None else saved for saved, other in pairs])

    return with_ctx(saving, reading, once)


def with_ctx(forward, backward, once=False):
    backward = once_differentiable(backward) if once else backward
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (Function,), methods)


class Examples:
    """Seeded tensors that require grad."""

    def __init__(self, name, dtype=torch.float32):
        self.generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        self.dtype = dtype

    def plain(self, *shape):
        return torch.randn(shape, generator=self.generator, dtype=self.dtype)

    def __call__(self, *shape):
        return self.plain(*shape).requires_grad_()

    def of(self, values):
        return torch.as_tensor(values, dtype=self.dtype).detach().requires_grad_()

    def positive(self, *shape):
        return self.of(self.plain(*shape).abs() + 0.3)

    def fraction(self, *shape):
        return self.of(self.plain(*shape).sigmoid())

    def probabilities(self, *shape):
        return self.of(self.plain(*shape).softmax(-1))

    def definite(self, n):
        root = self.plain(n, n)
        return self.of(root @ root.mH + torch.eye(n))


def kinds(report):
    return [finding.kind for finding in report.findings]
