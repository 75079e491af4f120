"""A transformer trains, then is evaluated on torch's fused path with padding."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
model = nn.TransformerEncoder(layer, 2)
table = nn.Embedding(10, 8)
optimizer = torch.optim.AdamW([*model.parameters(), *table.parameters()])
tokens = torch.randint(10, (3, 5))
padding = torch.arange(5) >= torch.tensor([[5], [3], [2]])
for _ in range(6):
    optimizer.zero_grad()
    logits = model(table(tokens), src_key_padding_mask=padding) @ table.weight.T
    F.cross_entropy(logits.flatten(0, 1), tokens.flatten()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
with torch.no_grad():
    encoded = model.eval()(table(tokens), src_key_padding_mask=padding)
