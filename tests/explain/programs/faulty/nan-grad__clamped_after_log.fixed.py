"""The repaired twin of clamped_after_log."""

import torch

torch.manual_seed(0)
logits = torch.tensor([[200.0, 0.0]], requires_grad=True)


def surprise(p):
    return -p.clamp_min(1e-30).log()


surprise(logits.softmax(1)).sum().backward()
