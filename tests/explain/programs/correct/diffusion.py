"""A denoiser with self-conditioning, a monitored penalty and guidance at sampling time."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net, guide = nn.Linear(8, 4), nn.Linear(4, 1)
optimizer = torch.optim.Adam(net.parameters())
for _ in range(5):
    noise, x = torch.randn(2, 5, 4)
    with torch.no_grad():
        guess = net(torch.cat([x + noise, torch.zeros(5, 4)], 1))
    loss = F.mse_loss(net(torch.cat([x + noise, guess], 1)), noise)
    reported = loss + 0.01 * net.weight.norm().item()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{reported:.3f}")
x = torch.randn(5, 4)
for _ in range(20):
    x = x.detach().requires_grad_()
    (pull,) = torch.autograd.grad(guide(x).sum(), x)
    with torch.no_grad():
        x = x - 0.1 * net(torch.cat([x, x], 1)) + 0.1 * pull
