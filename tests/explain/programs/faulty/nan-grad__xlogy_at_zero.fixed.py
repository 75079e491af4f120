"""The repaired twin of xlogy_at_zero."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
target = torch.tensor([0.0, 1.0], requires_grad=True)
log_q = torch.tensor([0.5, 0.5]).log()
F.kl_div(log_q, target + 1e-8, reduction="sum").backward()
