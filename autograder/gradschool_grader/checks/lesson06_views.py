"""Checks and hints for 06-views."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gradschool_grader.exercises import expect
from gradschool_grader.exercises.exercise import exercise

_OVERLAP = "The entries of an expanded tensor are one piece of memory. Copy it before you write."


@exercise(
    "6.1",
    "View or copy?",
    hints=(
        "List the storage positions that the result reads, in order. Could one offset and one "
        "stride for each dimension produce them?",
        "An index with a dimension of its own always copies. A reshape copies only when it has to "
        "merge dimensions whose elements are unevenly spaced. Splitting one is always possible.",
        "`x[:, :3]` reads positions 0, 1, 2, 6, 7, 8, ... and `x[:, ::2]` reads 0, 2, 4, 6, 8, ... "
        "A tensor with no dimensions indexes like an integer.",
    ),
)
def view_or_copy(kind: object) -> None:
    def observe(case: str) -> str:
        x = torch.zeros(4, 6)
        return "view" if expect.evaluate(case, x=x)._base is x else "copy"

    expect.predictions(
        kind,
        observe,
        {
            "x[None, ..., 2]": "`None`, `...` and integers are all basic indexing.",
            "x[torch.arange(2)]": "An index tensor copies, though `x[:2]` reads the same rows.",
            "x[torch.tensor(1)]": "A tensor with no dimensions counts as an integer.",
            "x.flip(0)": "Reading backwards would need a negative stride, which torch lacks.",
            "x[1:].flatten()": "Whole rows lie end to end, so only the offset changes.",
            "x[:, :3].flatten()": "It reads positions 0, 1, 2, 6, ..., which no one stride gives.",
            "x[:, ::2].flatten()": "It is not contiguous, yet 0, 2, 4, 6, ... is evenly spaced.",
            "x.T.reshape(24)": "It reads positions 0, 6, 12, 18, 1, ..., and no stride goes back.",
            "x.T.reshape(2, 3, 4)": "This splits the 6 into 2 x 3 and merges nothing.",
            "x.repeat(1, 1)": "`repeat` makes new memory even when it repeats only once.",
        },
        choices=("view", "copy"),
    )


@exercise(
    "6.2",
    "A view to write through",
    hints=(
        "`stack` always makes new memory. Think of the matrix as a grid of blocks.",
        "Split the rows into (block row, row in the block), and the columns likewise. You want the "
        "entries whose block row equals their block column.",
        "Unflatten both dimensions to get `(n, size, n, size)`, and take the `diagonal` over "
        "dimensions 0 and 2. It puts the diagonal last, so move that to the front.",
    ),
)
def blocks_as_a_view(diagonal_blocks: Callable[..., Any]) -> None:
    layouts: dict[str, Callable[[int], Tensor]] = {
        "contiguous": lambda side: torch.randn(side, side),
        "a slice of a larger one": lambda side: torch.randn(side + 2, 2 * side + 1)[2:, 1::2],
        "transposed": lambda side: torch.randn(side, side).T,
    }
    for layout, make in layouts.items():
        for n, size in [(3, 2), (2, 4), (1, 3)]:
            matrix = make(n * size)
            spans = [slice(i * size, (i + 1) * size) for i in range(n)]
            want = torch.stack([matrix[span, span] for span in spans])
            with expect.unchanged({"matrix": matrix}, "Taking a view writes nothing."):
                got = expect.call(diagonal_blocks, matrix, size, note=f"with the matrix {layout}")
            expect.values(
                got,
                want,
                why="Block i is rows and columns i * size to (i + 1) * size, at any strides.",
                mistakes={
                    "`diagonal` puts its dimension last. Move it in front.": want.movedim(0, -1),
                    "Each block is transposed. Keep rows before columns.": want.mT,
                },
            )
            copied = "`stack`, `contiguous` and index lists copy, and `reshape` may. Use views."
            expect.shared_storage(got, matrix, "The result and `matrix`", copied)
            new, upstream = torch.randn_like(want).requires_grad_(), torch.randn(matrix.shape)
            with expect.errors_mean(doing="Writing through the result"):
                got.copy_(new)
            unlinked = "A write through it did not join `matrix` to the graph. Do not detach."
            expect.backward(matrix, upstream, cut=unlinked)
            expect.gradient(new, torch.stack([upstream[span, span] for span in spans]), "new")


@exercise(
    "6.3",
    "Does the gradient arrive?",
    hints=(
        "Ask which tensor each write goes to, and whether autograd knows that it is part of `m`.",
        "`t[i][j] = v` first reads `t[i]`, then assigns into whatever that gave. A value saved "
        "from a view of `m` is spoiled by any later write to `m`.",
        "`sin` saves its input and `exp` its result. Unpacking a tensor calls `unbind`. The method "
        "`requires_grad_()` does nothing if the flag is on already.",
    ),
)
def does_it_arrive(fate: object) -> None:
    def observe(case: str) -> str:
        try:
            grad = expect.evaluate(
                "a = torch.ones(3, requires_grad=True); m = torch.zeros(2, 3)",
                case,
                "(m + torch.ones(3, requires_grad=True)).sum().backward(); a.grad",
            )
        except RuntimeError:
            return "raises"
        return "lost" if grad is None else "arrives"

    expect.predictions(
        fate,
        observe,
        {
            "m[0][:] = a": "A view of a view has the same base, and the write is recorded on it.",
            "m[[0]][:] = a": "Reading `m[[0]]` makes a copy, and the write goes into the copy.",
            "m[[0]] = a": "An assignment reads nothing. It writes into `m`, whatever the index.",
            "m.detach()[0] = a": "The numbers land in `m`, but the history goes to the detached "
            "tensor, which autograd treats as a base of its own.",
            "m.retain_grad(); m[0] = a": "Until the write, `m` has no gradient to retain.",
            "m[0] = a; m.requires_grad_()": "Assigning to the attribute of a non-leaf raises, but "
            "the method lets a flag that is on stay on.",
            "top, bottom = m; top.copy_(a)": "Unpacking calls `unbind`, whose pieces refuse a "
            "recorded write.",
            "m[0] = a; m[1] = m[0].sin()": "`sin` saved row 0, and the write to row 1 moved the "
            "counter that both rows share.",
            "m[0] = a; m[1] = m[0].exp()": "`exp` saves its result, which is no view of `m`.",
        },
        choices=("arrives", "lost", "raises"),
    )


@exercise(
    "6.4",
    "Be CopySlices",
    hints=(
        "After the write, which elements of `base` still depend on the old `base`, and which on "
        "`value`?",
        "The overwritten elements pass their gradient to `value` and none to the old base. An "
        "element that was broadcast to several places collects from all of them.",
        "Zero `index` in a clone of `grad`. Reduce `grad[index]` to the value's shape, which is "
        "what `sum_to_size` does.",
    ),
)
def be_copy_slices(write_backward: Callable[..., Any]) -> None:
    expect.without(write_backward, "backward", "autograd", "func", why="Work it out by indexing.")
    broadcast = "`value` gets the written region's gradient, summed where it was broadcast."
    errors = {"is invalid for input": broadcast}
    for shape, index, value_shape in [
        ((5,), slice(1, 3), (2,)),
        ((4, 6), (slice(1, None), slice(None, None, 2)), (3, 3)),
        ((3, 4), 1, (4,)),
        ((4, 3), slice(0, 3), (3,)),
        ((2, 4, 4), (..., slice(0, 3), slice(0, 3)), (3, 1)),
        ((3, 4), (slice(None), 2), ()),
        ((3, 4), (1, 2), ()),
    ]:
        old, value = (torch.randn(size, requires_grad=True) for size in (shape, value_shape))
        base, grad = old.clone(), torch.randn(shape)
        base[index] = value  # type: ignore[index]
        for_old, for_value = torch.autograd.grad(base, [old, value], grad.clone())
        with expect.unchanged({"grad": grad}, "Other nodes may share it. Zero a clone."):
            got = expect.call(write_backward, grad, index, value.shape, errors=errors)
        got = expect.items(got, 2)
        expect.values(
            got[0],
            for_old,
            "The gradient of the old base",
            "It comes first. Outside the written region, the gradient passes straight through.",
            mistakes={"Overwritten elements no longer affect anything, so they get zero.": grad},
        )
        expect.values(
            got[1],
            for_value,
            "The gradient of `value`",
            broadcast,
            mistakes={
                "A slice is a view: you read it from the tensor that you zeroed.": 0 * for_value
            },
        )


def _means(values: Tensor, group: Tensor, count: int, divide: bool = True) -> Tensor:
    members = (group == torch.arange(count)[:, None]).to(values.dtype)
    return members @ values / (members.sum(dim=1, keepdim=True).clamp(min=1) if divide else 1)


@exercise(
    "6.5",
    "Indices that repeat",
    hints=(
        "Both `+=` lines lose updates. Print `sizes` for a group with three members.",
        "You need an operation that adds once for each occurrence of an index.",
        "`t.index_add(0, index, rows)` returns `t` with the rows added in. `bincount` counts.",
    ),
)
def repeated_indices(group_means: Callable[..., Any]) -> None:
    def last_wins(values: Tensor, group: Tensor, count: int, divide: bool) -> Tensor:
        totals = values.new_zeros(count, values.shape[1]).index_put((group,), values)
        sizes = group.bincount(minlength=count).clamp(min=1)[:, None]
        return totals / sizes if divide else totals

    lost = "Only one row of each group was kept. Assignment does not add up repeats."
    for groups, count, dtype in [
        ([2, 0, 2, 1, 2, 0], 3, torch.float32),
        ([3, 3, 0, 3, 1, 1, 3], 6, torch.float64),
    ]:
        expect.matches(
            group_means,
            _means,
            torch.randn(len(groups), 4, dtype=dtype, requires_grad=True),
            torch.tensor(groups),
            count,
            wrong_value="Divide each group's total by its size. An empty group gives zeros.",
            wrong_gradient="Each row gets its group's gradient, divided by the group's size.",
            mistakes={
                "These are the sums. `sizes[group] += 1` counts a group only once.": partial(
                    _means, divide=False
                ),
                lost: partial(last_wins, divide=True),
                f"{lost} Nor does it count them.": partial(last_wins, divide=False),
            },
        )


def _poses(template: Tensor, angles: Tensor, sign: int = 1) -> Tensor:
    result = template.repeat(len(angles), 1, 1)
    result[:, 0, 0] = result[:, 1, 1] = angles.cos()
    result[:, 0, 1], result[:, 1, 0] = -sign * angles.sin(), sign * angles.sin()
    return result


@exercise(
    "6.6",
    "Build a batch of matrices",
    hints=(
        "What does `torch.tensor` keep of the tensors in a list? For which `n` is the expanded "
        "template contiguous already?",
        "With `n = 1`, `contiguous` has nothing to do, and the write lands in the template.",
        "Make the batch with `repeat` or `clone`. Assign the four entries one by one, or `stack` "
        "them.",
    ),
)
def batch_of_matrices(poses: Callable[..., Any]) -> None:
    alias = "For one angle the expanded template is contiguous already, so no copy was made."
    for n, learned, dtype in [
        (3, False, torch.float32),
        (1, False, torch.float32),
        (2, True, torch.float64),
        (1, True, torch.float64),
    ]:
        expect.matches(
            poses,
            _poses,
            torch.randn(4, 4, dtype=dtype, requires_grad=learned),
            torch.randn(n, dtype=dtype, requires_grad=True),
            wrong_value="Each matrix is the template, with only its 2 x 2 corner replaced.",
            wrong_gradient="Some entries were written with no history. All four need it.",
            cut="`torch.tensor` takes numbers and drops their history, as `detach` does.",
            mutated=alias if n == 1 else _OVERLAP,
            mistakes={"The corner is transposed: -sin goes on top.": partial(_poses, sign=-1)},
            errors={"single memory location": _OVERLAP},
        )


@exercise(
    "6.7",
    "Which batches get lucky?",
    hints=(
        "Number all the 4 x 4 frames in memory 0, 1, 2, ... Which numbers does the slice pick?",
        "If the picked frames are evenly spaced, `reshape` gives a view, and the write spoils it.",
        "`1:` on two fingers picks 1, 2, 3, 5, 6, 7. `3:` picks 3, 7. `::3` picks 0, 3, 4, 7.",
    ),
)
def lucky_batches(luck: object) -> None:
    def observe(case: str) -> str:
        batch, part = case.replace(" x ", ", ").split(", part ")
        try:
            expect.evaluate(
                f"curl = torch.randn({batch}, 1, 4, 4, requires_grad=True)",
                f"frames = torch.randn({batch}, 4, 4, 4)",
                f"frames[:, :, {part}] = curl @ frames[:, :, {part}]",
                "frames.sum().backward()",
            )
        except RuntimeError:
            return "raises"
        return "works"

    expect.predictions(
        luck,
        observe,
        {
            "1 x 5, part 1:": "One hand still has a gap between its fingers, which forces a copy.",
            "2 x 1, part 1:": "Frames 1, 2, 3, 5, 6, 7 have a gap, which forces a copy.",
            "1 x 1, part 2:": "A slice of one finger is evenly spaced, so a view is saved.",
            "2 x 5, part 2:": "Frames 2, 3, 6, 7, ... are unevenly spaced, which forces a copy.",
            "2 x 5, part 3:": "The tips alone, 3, 7, 11, ..., are evenly spaced: a view is saved.",
            "2 x 5, part 0:": "The whole tensor is contiguous, so a view is saved.",
            "2 x 5, part ::2": "Frames 0, 2, 4, 6, ... are evenly spaced, so a view is saved.",
            "2 x 5, part ::3": "Frames 0, 3, 4, 7, ... are unevenly spaced, which forces a copy.",
            "1 x 1, part ::3": "Any two frames are evenly spaced, so a view is saved.",
        },
        choices=("works", "raises"),
    )


class _Writes(TorchFunctionMode):
    """Notes each torch call that changes one of its arguments."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        versions = [(t, t._version) for t in (*args, *kwargs.values()) if isinstance(t, Tensor)]
        result = func(*args, **kwargs)
        if any(t._version != version for t, version in versions):
            self.calls.append(func.__name__)
        return result


def _rotated(x: Tensor, angles: Tensor, slip: str = "") -> Tensor:
    u, v = x[..., 0::2], x[..., 1::2]
    first = u * angles.cos() - v * angles.sin()
    second = (first if slip == "stale" else u) * angles.sin() + v * angles.cos()
    return torch.stack([first, second], dim=-2 if slip == "halves" else -1).flatten(-2)


@exercise(
    "6.8",
    "Rotate pairs without a write",
    hints=(
        "What does `u` hold by the time the second assignment reads it?",
        "Compute both new halves as tensors of their own. What remains is to interleave them.",
        "`stack` the halves along a new last dimension, and merge the last two dimensions.",
    ),
)
def pairs_without_a_write(rotate_pairs: Callable[..., Any]) -> None:
    mistakes = {
        "`u` is a view, so the second formula read the new values.": partial(
            _rotated, slip="stale"
        ),
        "The halves lie end to end. Interleave them, pair by pair.": partial(
            _rotated, slip="halves"
        ),
    }
    for x, angles in [
        (torch.randn(5, 6), torch.randn(5, 3)),
        (torch.randn(2, 4, 8, dtype=torch.float64), torch.randn(4, 4, dtype=torch.float64)),
        (torch.randn(4), torch.randn(2)),
    ]:
        expect.matches(
            rotate_pairs,
            _rotated,
            x.requires_grad_(),
            angles.requires_grad_(),
            wrong_value="Elements 2i and 2i + 1 of the last dimension form pair i.",
            mistakes=mistakes,
        )
        with _Writes() as writes:
            expect.call(rotate_pairs, x, angles)
        if writes.calls:
            expect.fail(
                f"It changes a tensor in place, with `{writes.calls[0]}`.",
                "The numbers are right. Now assemble the result from pieces, with no write.",
            )


def _hand(angles: Tensor, axes: Tensor, bones: Tensor, slip: str = "") -> Tensor:
    """What 6.9 asks for, or what it gives with one slip."""
    identity = torch.eye(4, dtype=angles.dtype)
    cross = torch.linalg.cross(identity[None, :3, :3], axes[:, None])
    a = -angles[..., None, None] if slip == "transposed" else angles[..., None, None]
    rotations = identity[:3, :3] + a.sin() * cross + (1 - a.cos()) * (cross @ cross)
    steps = identity.repeat(*angles.shape, 1, 1)
    steps[..., :3, :3] = rotations
    steps[..., :3, 3] = bones[..., None] * rotations.select(-2 if slip == "row" else -1, 0)
    frames = [identity.expand(*angles.shape[:2], 4, 4)]
    for step in steps.unbind(2):
        frames.append(step @ frames[-1] if slip == "order" else frames[-1] @ step)
    return torch.stack(frames, dim=2)


@exercise(
    "6.9",
    "The whole hand",
    hints=(
        "Go in stages: `K` for all joints, the rotations, the steps, the chain. For each write, "
        "ask whether anything has read that tensor yet.",
        "`K` has to keep the history of `axes`. Take the bone's direction from the rotations, not "
        "from the tensor that you are filling. The chain reads each frame to make the next.",
        "`stack` nine `(J,)` entries into `K`. Fill a repeated identity with two slice writes. "
        "Append each frame to a list, and `stack` the list along dimension 2.",
    ),
)
def whole_hand(hand_frames: Callable[..., Any]) -> None:
    slips = {
        "order": "The product is reversed. The frame so far goes on the left of the step.",
        "row": "The bone follows the first column of R, and you took its first row.",
        "transposed": "Every joint turns the wrong way: K is transposed.",
    }
    errors = {
        "modified by an inplace operation": "A product saved a view of a tensor that you went on "
        "to write into. Read from separate pieces, and stack them at the end.",
        "single memory location": _OVERLAP,
        "scalar type": "New tensors are float32 unless told otherwise. Use the inputs' dtype.",
    }
    for hands, fingers, joints, dtype in [
        (2, 5, 3, torch.float32),
        (1, 1, 4, torch.float32),
        (3, 2, 2, torch.float64),
        (1, 1, 1, torch.float64),
    ]:
        axes = torch.nn.functional.normalize(torch.randn(joints, 3, dtype=dtype))
        expect.matches(
            hand_frames,
            _hand,
            torch.randn(hands, fingers, joints, dtype=dtype, requires_grad=True),
            axes.requires_grad_(),
            (0.5 + torch.rand(fingers, joints, dtype=dtype)).requires_grad_(),
            wrong_value="There are J + 1 frames, the identity first. Try one joint by hand.",
            wrong_gradient="Record every use of it, and follow the formula for R as it is given.",
            cut="A matrix made by `torch.tensor` has no history. Stack or assign its entries.",
            mistakes={why: partial(_hand, slip=slip) for slip, why in slips.items()},
            errors=errors,
        )
