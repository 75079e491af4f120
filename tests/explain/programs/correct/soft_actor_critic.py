"""Three optimizers, a detached temperature and a target value."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
actor, critic = nn.Linear(3, 2), nn.Linear(4, 1)
slow = copy.deepcopy(critic)
log_alpha = torch.zeros(1, requires_grad=True)
optimizers = [torch.optim.Adam(p) for p in (critic.parameters(), actor.parameters(), [log_alpha])]


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


for _ in range(8):
    state = torch.randn(5, 3)
    mean, log_std = actor(state).chunk(2, dim=1)
    policy = torch.distributions.Normal(mean, log_std.exp())
    action = policy.rsample()
    log_prob, alpha = policy.log_prob(action), log_alpha.exp().item()
    pair = torch.cat([state, action], 1)
    goal = (slow(pair) - alpha * log_prob).detach()
    update(optimizers[0], F.mse_loss(critic(pair.detach()), goal))
    update(optimizers[1], (alpha * log_prob - critic(pair)).mean())
    update(optimizers[2], -(log_alpha * (log_prob + 1).detach()).mean())
