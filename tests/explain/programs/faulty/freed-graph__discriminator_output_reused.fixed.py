"""The repaired twin of discriminator_output_reused."""

import torch
from torch import nn

torch.manual_seed(0)
gen, disc = nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 1), nn.Sigmoid())
gen_opt, disc_opt = torch.optim.Adam(gen.parameters()), torch.optim.Adam(disc.parameters())
fake = gen(torch.randn(4, 2))
verdict = disc(fake.detach())
verdict.log().mean().backward()
disc_opt.step()
verdict = disc(fake)
(1 - verdict).log().mean().backward()
gen_opt.step()
