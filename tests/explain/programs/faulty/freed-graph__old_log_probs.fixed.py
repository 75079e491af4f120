"""The repaired twin of old_log_probs."""

import torch
from torch import nn

torch.manual_seed(0)
policy = nn.Linear(4, 3)
optimizer = torch.optim.Adam(policy.parameters())
states = torch.randn(8, 4)


def log_probs():
    return policy(states).log_softmax(dim=1)[:, 0]


old = log_probs().detach()
for _ in range(3):
    ratio = (log_probs() - old).exp()
    (-ratio.clamp(0.8, 1.2).mean()).backward()
    optimizer.step()
