"""Selective checkpointing, allowed mutation and offloaded activations."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
kept = [torch.ops.aten.addmm.default, torch.ops.aten.sum.default]


def contexts():
    return torch.utils.checkpoint.create_selective_checkpoint_contexts(kept)


def block(x):
    return (model(x) * torch.ones(4).sum()).mean().tanh()


for _ in range(4):
    optimizer.zero_grad()
    checkpoint(block, torch.randn(2, 4) / 9, use_reentrant=False, context_fn=contexts).backward()
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        h = model(torch.randn(2, 4)).sigmoid()
        h *= 2
        h.sum().backward()
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        h = model(torch.randn(2, 4)).exp()
        h += 1
    h.mean().backward()
    with torch.autograd.graph.save_on_cpu():
        h = nn.BatchNorm1d(4)(model(torch.randn(2, 4))).relu_()
    h.mean().backward()
    optimizer.step()
