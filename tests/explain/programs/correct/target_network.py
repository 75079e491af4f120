"""Double Q-learning, with the target network inside the optimised module."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
agent = nn.ModuleDict({"online": nn.Linear(4, 2), "target": nn.Linear(4, 2)})
optimizer = torch.optim.Adam(agent.parameters())
for _ in range(8):
    state, following = torch.randn(2, 6, 4)
    with torch.no_grad():
        best = agent.online(following).argmax(1, keepdim=True)
        goal = 1 + 0.9 * agent.target(following).gather(1, best)
    loss = F.smooth_l1_loss(agent.online(state)[:, :1], goal)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for slow, fast in zip(agent.target.parameters(), agent.online.parameters(), strict=True):
        slow.data.copy_(0.9 * slow.data + 0.1 * fast.data)
