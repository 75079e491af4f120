"""Top-one routing, with an expert that is never chosen and a weighted running loss."""

import torch
from torch import nn

torch.manual_seed(0)
gate = nn.Linear(4, 3)
experts = nn.ModuleList(nn.Linear(4, 1) for _ in range(3))
gate.bias.data[2] = -100
optimizer = torch.optim.Adam([*gate.parameters(), *experts.parameters()])
running = 0.0
for _ in range(6):
    x = torch.randn(8, 4)
    share, choice = gate(x).softmax(1).max(1)
    out = torch.zeros(8, 1)
    for i, expert in enumerate(experts):
        if (rows := choice == i).any():
            out[rows] += share[rows, None] * expert(x[rows])
    loss = out.square().mean()
    running = 0.9 * running + 0.1 * loss.item()
    optimizer.zero_grad()
    (loss - running).abs().backward()
    optimizer.step()
