"""Actor-critic with stored log-probabilities, a running baseline and a surrogate loss."""

import torch
from torch import nn

torch.manual_seed(0)
actor, critic = nn.Linear(3, 2), nn.Linear(3, 1)
actor_opt, critic_opt = torch.optim.Adam(actor.parameters()), torch.optim.Adam(critic.parameters())
baseline = 0.0
for _ in range(4):
    log_probs = []
    for state in torch.randn(8, 3):
        choice = torch.distributions.Categorical(logits=actor(state))
        log_probs.append(choice.log_prob(choice.sample()))
        value = critic(state)
        critic_opt.zero_grad()
        (value - 1 - 0.9 * critic(state + 1).detach()).square().sum().backward()
        critic_opt.step()
        baseline = 0.9 * baseline + 0.1 * value.item()
    surrogate = -(torch.stack(log_probs) * (1 - baseline)).mean()
    loss = surrogate - surrogate.detach() + value.detach().sum()
    actor_opt.zero_grad()
    loss.backward()
    actor_opt.step()
