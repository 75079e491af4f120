"""The repaired twin of one_hot_choice."""

import torch
from torch import nn

torch.manual_seed(0)
router, experts = nn.Linear(3, 2), nn.Linear(3, 2)
optimizer = torch.optim.SGD([*router.parameters(), *experts.parameters()], lr=0.1)
for _ in range(3):
    x = torch.randn(4, 3)
    gate = router(x).softmax(1)
    (gate * experts(x)).sum().backward()
    optimizer.step()
