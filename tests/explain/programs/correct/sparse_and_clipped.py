"""Sparse embeddings, a sparse adjacency, and weights clipped through .data after the step."""

import torch
from torch import nn

torch.manual_seed(0)
table, head = nn.Embedding(6, 4, sparse=True), nn.Linear(4, 1)
adjacency = torch.eye(6).to_sparse()
sparse_opt = torch.optim.SparseAdam(table.parameters())
dense_opt = torch.optim.RMSprop(head.parameters())
for _ in range(6):
    sparse_opt.zero_grad()
    dense_opt.zero_grad()
    head(torch.sparse.mm(adjacency, table(torch.arange(6)))).mean().backward()
    sparse_opt.step()
    dense_opt.step()
    for p in head.parameters():
        p.data.clamp_(-0.1, 0.1)
