"""A predictor chases a fixed random network, and a probe sits on a backbone in eval mode."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.ModuleDict(
    {name: nn.Linear(4, 4) for name in ("predictor", "target", "backbone", "probe")}
)
model.backbone.eval()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(5):
    x = torch.randn(5, 4)
    with torch.no_grad():
        features = model.backbone(x)
    loss = F.mse_loss(model.predictor(x), model.target(x).detach()) + model.probe(features).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
