"""`linear_scan` on a GPU.

A step is the map `h -> a * h + b`, and two in a row make another such map:

    (a1, b1) then (a2, b2) = (a2 * a1, a2 * b1 + b2)

So a row of threads loads a tile of steps, one each, and composes them in log2(width) rounds. It
then walks along its sequence a tile at a time. Short sequences share a block, a row each.

A few long sequences would leave most of the GPU idle, so they are cut into pieces. One launch
reduces each piece to a single map. Those maps are a short scan of their own, which gives the state
that each piece starts from. A last launch then scans all the pieces at once.
"""

import math

import torch
from torch import Tensor

from gradschool.kernels.cuda_launch import Array, ceil_div, cuda, dense, launch

THREADS = 256
# Sequences are cut until there are about this many pieces, several for each multiprocessor,
PIECES = 1024
# but none has fewer tiles than this, or the extra launches would cost more than they save.
MIN_TILES = 16


def forward(a: Tensor, b: Tensor, h0: Tensor) -> Tensor:
    return _scan(dense(a), dense(b), dense(h0), reverse=False)


def backward(
    a: Tensor, h0: Tensor, h: Tensor, grad: Tensor, needs_a: bool
) -> tuple[Tensor, Tensor, Tensor]:
    a = dense(a)
    batch, steps = a.shape
    g = _scan(a, dense(grad), a.new_zeros(batch), reverse=True)
    grad_a = a.new_empty(batch if needs_a else 0, steps)
    if needs_a:
        torch.mul(g[:, 0], h0.detach(), out=grad_a[:, 0])
        torch.mul(g[:, 1:], h.detach()[:, :-1], out=grad_a[:, 1:])
    return grad_a, g, g[:, 0] * a[:, 0]


def _scan(a: Tensor, b: Tensor, h0: Tensor, reverse: bool) -> Tensor:
    batch, steps = a.shape
    width = min(THREADS, 1 << (steps - 1).bit_length())
    rows = THREADS // width
    span = width * max(ceil_div(steps, width * ceil_div(PIECES, batch)), MIN_TILES)
    pieces = ceil_div(steps, span)
    blocks = ceil_div(batch * pieces, rows)

    starts = h0[:, None]
    if pieces > 1:
        factors, terms = a.new_empty(batch, pieces), a.new_empty(batch, pieces)
        launch(_reduce_pieces, blocks, (width, rows), a, b, reverse, span, factors, terms)
        starts = torch.cat([starts, _scan(factors, terms, h0, reverse=False)[:, :-1]], 1)

    h, suspect = a.new_empty(batch, steps), a.new_zeros(batch, dtype=torch.int32)
    launch(_scan_pieces, blocks, (width, rows), a, b, reverse, span, starts, h, suspect)
    launch(_redo_in_order, ceil_div(batch, THREADS), THREADS, a, b, reverse, h0, suspect, h)
    return h


@cuda.jit
def _reduce_pieces(
    a: Array, b: Array, reverse: bool, span: int, factors: Array, terms: Array
) -> None:
    maps = cuda.shared.array((2, THREADS), a.dtype)
    lane, width, rows = cuda.threadIdx.x, cuda.blockDim.x, cuda.blockDim.y
    batch, pieces = factors.shape
    for first in range(cuda.blockIdx.x * rows, batch * pieces, cuda.gridDim.x * rows):
        s, piece = divmod(first + cuda.threadIdx.y, pieces)
        factor, term = a.dtype.type(1), a.dtype.type(0)
        for done in range(0, span, width):
            a_t, b_t = _step(a, b, reverse, s, piece * span + done + lane)
            _, _, tile_factor, tile_term = _compose(maps, a_t, b_t)
            factor, term = tile_factor * factor, tile_factor * term + tile_term
        if s < batch and lane == 0:
            factors[s, piece], terms[s, piece] = factor, term


@cuda.jit
def _scan_pieces(
    a: Array, b: Array, reverse: bool, span: int, starts: Array, h: Array, suspect: Array
) -> None:
    maps = cuda.shared.array((2, THREADS), a.dtype)
    lane, width, rows = cuda.threadIdx.x, cuda.blockDim.x, cuda.blockDim.y
    (batch, pieces), steps = starts.shape, a.shape[1]
    for first in range(cuda.blockIdx.x * rows, batch * pieces, cuda.gridDim.x * rows):
        s, piece = divmod(first + cuda.threadIdx.y, pieces)
        state = starts[s, piece] if s < batch else a.dtype.type(0)
        for done in range(0, min(span, steps), width):
            k = piece * span + done + lane
            a_t, b_t = _step(a, b, reverse, s, k)
            factor, term, tile_factor, tile_term = _compose(maps, a_t, b_t)
            if s < batch and k < steps:
                value = factor * state + term
                h[s, steps - 1 - k if reverse else k] = value
                if not math.isfinite(value):
                    cuda.atomic.max(suspect, s, 1)
            state = tile_factor * state + tile_term


@cuda.jit
def _redo_in_order(a: Array, b: Array, reverse: bool, h0: Array, suspect: Array, h: Array) -> None:
    """Redo, a step at a time, any sequence in which an inf or a NaN came up.

    A product of many factors can overflow though h never does, as when they all multiply a zero.
    """
    batch, steps = a.shape
    for s in range(cuda.grid(1), batch, cuda.gridsize(1)):
        if suspect[s]:
            state = h0[s]
            for k in range(steps):
                a_t, b_t = _step(a, b, reverse, s, k)
                state = a_t * state + b_t
                h[s, steps - 1 - k if reverse else k] = state


@cuda.jit(device=True)
def _step(a: Array, b: Array, reverse: bool, s: int, k: int) -> tuple[float, float]:
    """The k-th map to apply to sequence s. Past the end of either, it is the identity."""
    batch, steps = a.shape
    if s >= batch or k >= steps:
        return a.dtype.type(1), a.dtype.type(0)
    if not reverse:
        return a[s, k], b[s, k]
    t = steps - 1 - k
    return a[s, t + 1] if k > 0 else a.dtype.type(0), b[s, t]


@cuda.jit(device=True)
def _compose(maps: Array, factor: float, term: float) -> tuple[float, float, float, float]:
    """Given each thread's map, return that of its row up to it, and then that of the whole row.

    This holds barriers, so every thread of the block must call it.
    """
    lane, width = cuda.threadIdx.x, cuda.blockDim.x
    me = cuda.threadIdx.y * width + lane
    maps[0, me], maps[1, me] = factor, term
    cuda.syncthreads()
    reach = 1
    while reach < width:
        if lane >= reach:
            factor, term = factor * maps[0, me - reach], factor * maps[1, me - reach] + term
        cuda.syncthreads()
        maps[0, me], maps[1, me] = factor, term
        cuda.syncthreads()
        reach *= 2
    last = me - lane + width - 1
    tile_factor, tile_term = maps[0, last], maps[1, last]
    cuda.syncthreads()  # The next call overwrites what was just read.
    return factor, term, tile_factor, tile_term
