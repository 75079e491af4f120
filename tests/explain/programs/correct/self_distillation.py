"""A momentum teacher, a centred target, a queue and a learned temperature."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
student = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
teacher = torch.optim.swa_utils.AveragedModel(student)
scale = nn.Parameter(torch.tensor(1.0))
optimizer = torch.optim.AdamW([scale, *student.parameters()])
centre, queue = torch.zeros(3), torch.zeros(6, 3)
for _ in range(8):
    x = torch.randn(6, 4)
    with torch.no_grad():
        target = teacher(x)
    out = student(x + 0.1) * scale
    loss = F.cross_entropy(out, (target - centre).softmax(1))
    loss = loss + (out @ queue.clone().T).logsumexp(1).mean()
    queue.copy_(target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    scale.data.clamp_(0, 4)
    centre = 0.9 * centre + 0.1 * target.mean(0)
    teacher.update_parameters(student)
