"""`kinematic_chain` in plain torch."""

import torch
from torch import Tensor


def kinematic_chain(theta: Tensor, axes: Tensor, offsets: Tensor) -> Tensor:
    """theta `(..., J)`, axes `(J, 3)` and offsets `(J, 4, 4)` give frames `(..., J, 4, 4)`."""
    frame = identity = torch.eye(4, dtype=theta.dtype, device=theta.device)
    k, angle = _cross_matrices(axes), theta[..., None, None]
    links = offsets @ (identity + angle.sin() * k + (1 - angle.cos()) * (k @ k))
    frames = []
    for link in links.unbind(-3):
        frame = frame @ link
        frames.append(frame)
    return torch.stack(frames, -3) if frames else links


def _cross_matrices(axes: Tensor) -> Tensor:
    length = torch.linalg.vector_norm(axes, dim=-1, keepdim=True)
    x, y, z = (axes / torch.where(length == 0, 1, length)).unbind(-1)
    o = torch.zeros_like(x)
    rows = [(o, -z, y, o), (z, o, -x, o), (-y, x, o, o), (o, o, o, o)]
    return torch.stack([torch.stack(row, -1) for row in rows], -2)
