"""The repaired twin of bytes_refilled."""

import numpy as np
import torch

torch.manual_seed(0)
raw = bytearray(np.ones(3, dtype=np.float32).tobytes())
w = torch.ones(3, requires_grad=True)
loss = (w * torch.frombuffer(raw, dtype=torch.float32)).sum()
loss.backward()
