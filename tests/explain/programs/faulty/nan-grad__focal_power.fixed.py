"""The repaired twin of focal_power."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
logits = torch.tensor([30.0, 0.5], requires_grad=True)
p = logits.sigmoid()
weight = (1 - p + 1e-6) ** 0.5
(-weight * F.logsigmoid(logits)).sum().backward()
