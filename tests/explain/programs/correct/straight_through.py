"""A quantised autoencoder with custom Functions and a moving-average codebook."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return -ctx.strength * grad, None


class Sign(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.from_numpy(np.sign(x.detach().numpy()))

    @staticmethod
    def backward(ctx, grad):
        grad = grad.clone()
        grad[ctx.saved_tensors[0].abs() > 1] = 0
        return grad


encoder, decoder, domain = nn.Linear(4, 2), nn.Linear(2, 4), nn.Linear(2, 1)
codes = nn.Parameter(torch.randn(5, 2))
optimizer = torch.optim.Adam([codes, *nn.ModuleList([encoder, decoder, domain]).parameters()])
for _ in range(6):
    x = torch.randn(8, 4)
    z = encoder(x)
    nearest = torch.cdist(z, codes).argmin(1)
    chosen = codes[nearest].detach()
    loss = F.mse_loss(decoder(z + (chosen - z).detach()), x) + F.mse_loss(z, chosen)
    loss = loss + domain(Reverse.apply(Sign.apply(z), 0.1)).mean()
    codes.data[nearest] = 0.9 * chosen + 0.1 * z.data
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
