"""In-place code that is safe, and infinite slopes that are masked before they arrive."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(4, 4)
mask = torch.ones(4, 4).tril()
for _ in range(3):
    layer.weight.data *= mask
    out = torch.zeros(5, 4)
    for i in range(5):
        layer.weight.data *= mask
        out[i] = layer(torch.randn(4, requires_grad=True))
    out += 1
    out[:, 0] = 0
    out.relu_()
    scores = out.masked_fill(out > 2, float("-inf")).softmax(1)
    (out.sqrt().sum() + scores[:, 0].sum() + (out - out).norm()).backward()
w = torch.randn(5, 5, requires_grad=True)
y = torch.ones(5)
for i in range(1, 5):
    term = y[:i].dot(w[i, :i])
    y.data[i] = term.detach()
term.backward()
