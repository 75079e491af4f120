"""A baseline from the critic is a constant, and a pseudo-labeller is never trained."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gen, critic, labeller = nn.Linear(2, 2), nn.Linear(2, 1), nn.Linear(2, 3)
classifier = nn.Linear(2, 3)
gen_opt = torch.optim.Adam(gen.parameters())
critic_opt = torch.optim.Adam([*critic.parameters(), *classifier.parameters()])
for _ in range(4):
    real, fake = torch.randn(5, 2), gen(torch.randn(5, 2))
    labels = labeller(real).argmax(1)
    loss = critic(fake.detach()).mean() - critic(real).mean()
    critic_opt.zero_grad()
    (loss + F.cross_entropy(classifier(real), labels)).backward()
    critic_opt.step()
    gen_opt.zero_grad()
    (critic(real).mean().detach() - critic(fake).mean()).backward()
    gen_opt.step()
print(labeller.weight.grad is None)
