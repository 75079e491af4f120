"""A convolutional net on NumPy data, with validation, a best model and a scheduler."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
data = np.random.default_rng(0).normal(size=(24, 1, 6, 6)).astype(np.float32)
labels = torch.arange(24) % 2
model = nn.Sequential(
    nn.Conv2d(1, 2, 3),
    nn.BatchNorm2d(2),
    nn.ReLU(True),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Linear(8, 2),
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
best, first = float("inf"), None
for epoch in range(4):
    np.random.default_rng(epoch).shuffle(data)
    model.train()
    for x, y in zip(torch.from_numpy(data).split(4), labels.split(4), strict=True):
        loss = F.cross_entropy(model(x), y) + 0.1 * model(x.flip(2)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        first = loss if first is None else first
        if loss < best:
            best, state = loss, copy.deepcopy(model.state_dict())
    model.eval()
    total = 0.0
    for x, y in zip(torch.from_numpy(data).split(4), labels.split(4), strict=True):
        total += F.cross_entropy(model(x), y).item()
    with torch.inference_mode():
        guesses = [model(x).argmax(1) for x in torch.from_numpy(data).split(4)]
    scheduler.step(total)
model.load_state_dict(state)
