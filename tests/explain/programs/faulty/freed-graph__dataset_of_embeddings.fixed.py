"""The repaired twin of dataset_of_embeddings."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
encoder, head = nn.Sequential(nn.Linear(3, 3), nn.ReLU()), nn.Linear(3, 1)
features = encoder(torch.randn(8, 3)).detach()
data = torch.utils.data.TensorDataset(features, torch.randn(8, 1))
optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
for x, y in torch.utils.data.DataLoader(data, batch_size=4):
    F.mse_loss(head(x), y).backward()
    optimizer.step()
