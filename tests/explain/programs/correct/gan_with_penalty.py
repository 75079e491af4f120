"""A Wasserstein GAN with a gradient penalty, spectral norm and several critic steps."""

import torch
from torch import nn

torch.manual_seed(0)
gen = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(True), nn.Linear(8, 2))
critic = nn.Sequential(
    nn.utils.spectral_norm(nn.Linear(2, 8)), nn.LeakyReLU(0.2, True), nn.Linear(8, 1)
)
gen_opt, critic_opt = torch.optim.Adam(gen.parameters()), torch.optim.Adam(critic.parameters())
for step in range(12):
    real, fake = torch.randn(8, 2), gen(torch.randn(8, 2))
    mix = torch.lerp(real, fake.detach(), torch.rand(8, 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(mix).sum(), mix, create_graph=True)
    loss = critic(fake.detach()).mean() - critic(real).mean()
    critic_opt.zero_grad()
    (loss + (slope.norm(dim=1) - 1).square().mean()).backward()
    critic_opt.step()
    if step % 5 == 4:
        critic.requires_grad_(False)
        gen_opt.zero_grad()
        (-critic(fake).mean()).backward()
        gen_opt.step()
        critic.requires_grad_(True)
