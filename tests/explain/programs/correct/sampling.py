"""A language model generates with gradients off, and a forecast is rolled out once with them on."""

import torch
from torch import nn

torch.manual_seed(0)
table, rnn, head = nn.Embedding(7, 4), nn.GRUCell(4, 4), nn.Linear(4, 7)
optimizer = torch.optim.Adam(nn.ModuleList([table, rnn, head]).parameters())


def unroll(length):
    token, h, logits = torch.zeros(2, dtype=torch.long), None, []
    for _ in range(length):
        h = rnn(table(token), h)
        logits.append(head(h))
        token = logits[-1].argmax(1).detach()
    return torch.stack(logits)


for _ in range(5):
    optimizer.zero_grad()
    unroll(8).logsumexp(2).mean().backward()
    optimizer.step()
state, path = None, []
for _ in range(12):
    state = rnn(torch.ones(1, 4), state)
    path.append(state)
print(unroll(12).argmax(2).tolist(), torch.stack(path).mean().item())
