"""An LSTM on packed and plain sequences, with its state detached between windows."""

import torch
from torch import nn

torch.manual_seed(0)
lstm, head = nn.LSTM(2, 4, batch_first=True), nn.Linear(4, 1)
optimizer = torch.optim.Adam([*lstm.parameters(), *head.parameters()])
state = None
for _ in range(8):
    outputs = []
    for x in torch.randn(6, 3, 1, 2):
        out, state = lstm(x, state)
        outputs.append(head(out))
    optimizer.zero_grad()
    torch.cat(outputs, 1).square().mean().backward()
    optimizer.step()
    state = tuple(part.detach() for part in state)
packed = nn.utils.rnn.pack_padded_sequence(torch.randn(2, 4, 2), [4, 2], batch_first=True)
lstm(packed)[0].data.sum().backward()
