"""Checks and hints for 13-numerics."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gradschool_grader.exercises import expect
from gradschool_grader.exercises.exercise import exercise


class _Float32Only(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        expect.that(
            not (isinstance(result, Tensor) and result.dtype == torch.float64),
            "Your answer made a float64 tensor.",
            "More digits only move the edge. Change the formula.",
        )
        return result


def _accurate(
    answer: Callable[..., Any],
    exact: Callable[..., Tensor],
    inputs: dict[str, Tensor],
    note: str,
    *,
    value: str,
    slope: str,
    nonfinite: str,
    value_error: float = 1e-4,
    slope_error: float | None = 1e-3,
) -> None:
    """Working in float32, the answer agrees with `exact` in float64.

    `value`, `slope` and `nonfinite` explain a wrong value, a wrong gradient and a gradient that
    is not finite. With no `slope_error`, any finite gradient will do.
    """
    doubles = [x.double().requires_grad_() for x in inputs.values()]
    singles = {name: x.clone().requires_grad_() for name, x in inputs.items()}
    want = exact(*doubles)
    with expect.unchanged(singles, "Work on new tensors."), _Float32Only():
        got = expect.tensor(expect.call(answer, *singles.values(), note=note))
    _within(got, want.float(), value_error, "The result", value)
    upstream = torch.rand_like(got) + 0.5
    expect.backward(got, upstream)
    want.backward(upstream.double())
    for (name, x), twin in zip(singles.items(), doubles, strict=True):
        gradient = expect.tensor(x.grad, f"`{name}.grad`", "No gradient reached it.")
        _finite(gradient, name, nonfinite)
        if slope_error is not None:
            wanted = expect.tensor(twin.grad).float()
            _within(gradient, wanted, slope_error, f"The gradient of `{name}`", slope)


def _within(got: Tensor, want: Tensor, error: float, name: str, why: str) -> None:
    """Every element is within `error`, which is relative to the largest one if that is over 1."""
    expect.that(
        got.shape == want.shape, f"{name} has shape {tuple(got.shape)}, not {tuple(want.shape)}."
    )
    expect.that(got.dtype == want.dtype, f"{name} has dtype {got.dtype}, not {want.dtype}.")
    wrong = ~((got - want).abs() <= error * want.abs().max().clamp(min=1))
    if wrong.any():
        at = tuple(wrong.nonzero()[0].tolist())
        expect.fail(f"{name} at {list(at)} is {got[at]:.6g}; expected {want[at]:.6g}.", why)


def _finite(gradient: Tensor, name: str, why: str) -> None:
    expect.that(
        gradient.isfinite().all(),
        f"The value is right, but the gradient of `{name}` holds NaN or infinity.",
        why,
    )


@exercise(
    "13.1",
    "The gradient at zero",
    hints=(
        "Give each operation its own slope at its own input, and multiply along each path.",
        "A kink gets the subgradient nearest zero, and ties share unless an index is returned. "
        "Zero times infinity is NaN.",
        "`max(dim=...)` returns the first of the tied indices. `norm` is one operation, convex, "
        "with a kink at 0. `square` then `sqrt` is two.",
    ),
)
def gradient_at_zero(slope: object) -> None:
    def observe(case: str) -> Tensor:
        x = torch.zeros((), requires_grad=True)
        return torch.autograd.grad(expect.evaluate(case, x=x, zero=torch.zeros(())), x)[0]

    expect.predictions(
        slope,
        observe,
        {
            "x.abs()": "Any slope from -1 to 1 is a subgradient, and torch takes the smallest.",
            "x.maximum(zero)": "It has the values of `relu`, but its two tied arguments share.",
            "torch.stack([x, zero, zero, zero]).max()": "All the tied elements get equal shares, "
            "whether or not they require grad.",
            "torch.stack([x, zero]).max(dim=0).values": "This form returns an index, the first "
            "of the ties, and the whole gradient follows it.",
            "x.relu() - (-x).relu()": "Each `relu` is at its kink, and neither knows of the other.",
            "x.sqrt()": "The slope grows without limit towards 0, and torch gives the limit.",
            "x.square().sqrt()": "An infinite slope is multiplied by the slope of the square, 0.",
            "x.norm()": "As a single operation, it can choose a subgradient at its kink.",
        },
    )


@exercise(
    "13.2",
    "A kink that is not there",
    hints=(
        "Work out the slope of each of the three terms at zero. The true total is `0.5 - y`.",
        "The formula is one smooth expression for `z > 0` and another for `z < 0`. Either is "
        "right at 0, but `relu` and `abs` do not choose the same one there.",
        "Make one comparison, and build both `relu(z)` and `abs(z)` from it with `torch.where`.",
    ),
)
def false_kink(logistic_loss: Callable[..., Any]) -> None:
    cures = "binary_cross_entropy_with_logits BCEWithLogitsLoss softplus Softplus logsigmoid"
    more = ("log_sigmoid", "LogSigmoid", "logaddexp", "logsumexp")
    expect.without(logistic_loss, *cures.split(), *more, why="Use them, outside this exercise.")
    for note, z in {
        "ordinary logits": 3 * torch.randn(2, 4),
        "logits of 100 and more in size": torch.tensor([-1000.0, -100.0, 100.0, 1000.0]),
        "logits that are exactly zero": torch.zeros(4),
        "logits near zero": torch.tensor([-1e-6, 1e-6, -1e-12, 1e-12]),
    }.items():
        for labels in (torch.zeros_like(z), torch.rand_like(z)):
            _compare_logistic(logistic_loss, z, labels, note)


def _compare_logistic(answer: Callable[..., Any], z: Tensor, y: Tensor, note: str) -> None:
    expect.matches(
        answer,
        lambda z, y: F.binary_cross_entropy_with_logits(z, y, reduction="none"),
        z.requires_grad_(),
        y,
        note=note,
        wrong_value="It is `log(1 + exp(z)) - y * z`, and `exp` must see no large positive number.",
        wrong_gradient="An `exp` overflowed in a branch that was not chosen, and got 0 times inf."
        if z.abs().max() >= 100
        else "The slope is `sigmoid(z) - y`. The kinks of your terms have to cancel in it too.",
    )


@exercise(
    "13.3",
    "Which masks hold?",
    hints=(
        "Follow the first element backwards, from the last operation to `x`.",
        "Find the node with an infinite slope. Is there a node that selects between it and `x`?",
        "`exp(1000)` is infinite. The slope of a sum is 1 whatever was added, and the slope of a "
        "product is the other factor.",
    ),
)
def which_masks_hold(is_finite: object) -> None:
    def observe(case: str) -> Tensor:
        x = torch.tensor([0.0, 4.0], requires_grad=True)
        y = expect.evaluate(case, x=x, ok=x > 0, big=torch.tensor([1000.0, 1.0]))
        return torch.autograd.grad(y.sum(), x)[0].isfinite().all()

    expect.predictions(
        is_finite,
        observe,
        {
            "x.log()[ok]": "Indexing sends a zero back to `log`, which divides it by zero.",
            "x[ok].log()": "`log` never sees the zero.",
            "(x * ok).sqrt()": "This mask multiplies: the infinite slope is multiplied by zero.",
            "x.where(ok, 0).sqrt()": "`sqrt` does send back infinity, and `where` discards it.",
            "x.clamp(min=1e-6).log()": "The clamp comes first, and keeps `log` off its edge.",
            "x.log().clamp(min=-10)": "The clamp comes too late: `log` gets 0 and divides by 0.",
            "x.log().nan_to_num()": "It mends the value, and sends a zero back into `log`.",
            "(x + big).exp().where(ok, 0)": "`exp` overflowed, and its slope is its result.",
            "(x + big.exp()).where(ok, 0)": "The value is infinite, but the slope of a sum is 1.",
            "(x * big.exp()).where(ok, 0)": "The slope of a product is the other factor: infinity.",
        },
        choices=(True, False),
    )


@exercise(
    "13.4",
    "Missing readings",
    hints=(
        "`nanmean` sends zeros back to the missing terms. What are they multiplied by next?",
        "No arithmetic may see a missing position, in any of the three tensors.",
        "Index all three with `~target.isnan()` first. Divide the sum by the number present, or "
        "by 1 if there are none.",
    ),
)
def missing_readings(gaussian_loss: Callable[..., Any]) -> None:
    def exact(mean: Tensor, variance: Tensor, target: Tensor) -> Tensor:
        at = ~target.isnan()
        terms = variance[at].log() + (mean[at] - target[at]).square() / variance[at]
        return terms.sum() / at.sum().clamp(min=1)

    def matches(mean: Tensor, variance: Tensor, target: Tensor, note: str, why: str) -> None:
        inputs = mean.clone().requires_grad_(), variance.clone().requires_grad_(), target
        cut = "Backward has to run from the result, so compute even a zero from the inputs."
        expect.matches(
            gaussian_loss, exact, *inputs, note=note, wrong_value=why, wrong_gradient=why, cut=cut
        )

    mean, target = torch.randn(2, 3, 5)
    variance = torch.rand(3, 5) + 0.2
    gaps = torch.arange(15).view(3, 5) % 4 == 1
    holed = target.masked_fill(gaps, math.nan)
    matches(mean, variance, target, "with nothing missing", "Keep the formula, and average it.")
    why = "Average over the readings present, and keep each NaN out of all the arithmetic."
    matches(mean, variance, holed, "with some readings missing", why)
    matches(
        mean.masked_fill(gaps, math.inf),
        variance.masked_fill(gaps, 0),
        holed,
        "with an infinite mean and a zero variance at the missing readings",
        "The predictions need masking as well as the target, and before they are used.",
    )
    why = "The mean of no numbers is 0 / 0."
    matches(mean, variance, torch.full_like(target, math.nan), "with all missing", why)


@exercise(
    "13.5",
    "The angle between two vectors",
    hints=(
        "Draw two unit vectors, their sum and their difference. Those two are at right angles.",
        "The difference has length `2 sin(angle / 2)`, and the sum `2 cos(angle / 2)`.",
        "Normalise both, take the two lengths with `norm`, and double their `atan2`.",
    ),
)
def angle_between_vectors(angle_between: Callable[..., Any]) -> None:
    def exact(u: Tensor, v: Tensor) -> Tensor:
        return torch.atan2(torch.linalg.cross(u, v).norm(dim=1), (u * v).sum(1))

    def accurate(u: Tensor, v: Tensor, note: str, value: str, error: float | None = 0.01) -> None:
        _accurate(
            angle_between,
            exact,
            {"u": u, "v": v},
            note,
            value=value,
            slope="A clamp or an epsilon changes the slope near the edge.",
            nonfinite="`sqrt` at 0 and `acos` at 1 are infinitely steep. `norm` is safe at 0.",
            value_error=1e-5,
            slope_error=error,
        )

    u = F.normalize(torch.randn(5, 3))
    across = F.normalize(torch.linalg.cross(u, torch.randn(5, 3)))
    angles = torch.linspace(0.4, 2.7, 5)[:, None]
    v = u * angles.cos() + across * angles.sin()
    accurate(3 * u, 0.5 * v, "at ordinary angles", "The vectors need not have length 1.")
    lost = "Near 0 and π a cosine rounds to 1 or -1, and an epsilon is as large as the angle."
    for sign, name in [(1, "parallel"), (-1, "opposite")]:
        for gap in (1e-2, 3e-4):
            accurate(u, 2 * (sign * u + gap * across), f"{gap} radians from {name}", lost)
        axes = torch.cat([torch.eye(3), u[:2]])
        accurate(axes, 2 * sign * axes, f"exactly {name}", lost, None)


@exercise(
    "13.6",
    "At least one",
    hints=(
        "There are two subtractions from 1, and each loses a small probability.",
        "Compute the log of the probability that none happens, as a sum. Then get one minus its "
        "exponential in a single operation.",
        "`1 - sigmoid(z)` is `sigmoid(-z)`, whose log is `F.logsigmoid(-z)`. And `1 - exp(s)` is "
        "`-expm1(s)`.",
    ),
)
def at_least_one(log_any: Callable[..., Any]) -> None:
    def exact(logits: Tensor) -> Tensor:
        # Each event's chance of being the first to happen: a sum with no subtraction in it.
        none_before = F.pad(F.logsigmoid(-logits), (1, -1)).cumsum(1)
        return (F.logsigmoid(logits) + none_before).logsumexp(1)

    tiny = "A tiny probability was rounded away beside 1, or replaced by an epsilon."
    spread = 4 * torch.rand(3, 5)
    for note, logits, why in [
        ("ordinary logits", torch.randn(4, 3), "It is log(1 - P(none)), one for each row."),
        ("logits near -13", spread - 15, tiny),
        ("logits near -58", spread - 60, tiny),
        ("logits near 58", 60 - spread, "An event that is certain makes the result 0."),
        ("mixed logits", torch.tensor([[60.0, -60], [-60, 0], [0, 0], [-60, -30], [5, 2]]), tiny),
    ]:
        _accurate(
            log_any,
            exact,
            {"logits": logits},
            note,
            value=why,
            slope=why,
            nonfinite="A probability rounded to exactly 0 or 1 on its way into a `log`.",
        )


@exercise(
    "13.7",
    "Your own finite differences",
    hints=(
        "Read the best kind of difference, dtype and step off the plot.",
        "Convert to float64 before adding the step. What does `1e12 + 1e-6` round to?",
        "Move one element at a time, in a copy, up and down by `1e-5 * max(1, abs(element))`.",
    ),
)
def your_own_differences(numeric_gradient: Callable[..., Any]) -> None:
    def differentiates(x: Tensor, note: str, why: str) -> None:
        scale = x.detach().double().abs().clamp(min=1)
        weights = torch.rand_like(scale) + 1

        def smooth(x: Tensor) -> Tensor:
            unit = x / scale.to(x.dtype)
            return (weights.to(x.dtype) * (unit * 2).exp()).sum() + unit.mean().sin()

        def f(point: Tensor) -> Tensor:
            expect.that(point.shape == x.shape, f"`f` was called with shape {tuple(point.shape)}.")
            expect.that(
                point.dtype == torch.float64,
                f"`f` was called with {point.dtype}.",
                "No step gives six digits in that precision. Convert `x` first.",
            )
            return smooth(point.detach())

        twin = x.detach().double().requires_grad_()
        (want,) = torch.autograd.grad(smooth(twin), twin)
        with expect.unchanged({"x": x}, "`double()` and `detach()` need not copy. Move a clone."):
            got = expect.tensor(expect.call(numeric_gradient, f, x, note=note))
        expect.that(
            got.shape == x.shape and got.dtype == torch.float64,
            f"The result has shape {tuple(got.shape)} and dtype {got.dtype}.",
            "It should be float64, with the shape of `x`.",
        )
        error = (got / want - 1).abs().max()
        expect.that(error < 5e-7, f"A slope has a relative error of {error:.2g}.", why)

    step = "Take central differences, with a step near the bottom of the curve."
    differentiates(torch.rand(4), "numbers below 1", step)
    differentiates(torch.rand(2, 3, dtype=torch.float64).requires_grad_(), "numbers below 1", step)
    strided = "`reshape` and `flatten` copy a transposed tensor, so a write to them goes nowhere."
    differentiates(torch.rand(3, 2).T, "transposed", strided)
    differentiates(torch.rand(()), "0-d", step)
    sizes = "Each element needs a step in proportion to its size, but not one that shrinks to zero."
    differentiates(torch.tensor([0.0, 1e-9, 0.5, -3e4, 1e12]), "from 0 to 1e12 in size", sizes)


@exercise(
    "13.8",
    "A phase shift",
    hints=(
        "The two derivatives in the starter are right as derivatives. What is done with them?",
        "Conjugate each derivative as a whole, and leave `grad` as it is.",
        "The factor `1j` is part of the derivative for `phase`. That gradient then needs `.real`.",
    ),
)
def phase_shift(PhaseShift: Any) -> None:
    for shape, real, dtype in [((5,), torch.float64, torch.cdouble), ((2, 3), None, torch.cfloat)]:
        z = torch.randn(shape, dtype=dtype, requires_grad=True)
        phase = torch.randn(shape, dtype=real, requires_grad=True)
        grad = torch.randn(shape, dtype=dtype)
        want = z * torch.exp(1j * phase)
        want_z, want_phase = torch.autograd.grad(want, (z, phase), grad)
        got = expect.tensor(expect.call(PhaseShift.apply, z, phase))
        expect.that(expect.close(got, want), "The result is not `z * exp(1j * phase)`.")
        only_real = "`phase` is real, so its gradient has to be."
        expect.backward(got, grad, errors={"isFloatingType": only_real, "complex": only_real})
        expect.that(
            expect.close(z.grad, want_z),
            "The gradient of `z` differs from the one that autograd gives for the same formula.",
            "Multiply `grad` by the conjugate of the derivative, and conjugate nothing else.",
        )
        expect.gradient(
            phase,
            want_phase,
            "phase",
            "The derivative is `1j` times the output. Conjugate, multiply, take the real part.",
            mistakes={"The sign is wrong: `1j` has to be conjugated as well.": -want_phase},
        )


@exercise(
    "13.9",
    "From a quaternion to a rotation vector",
    hints=(
        "Write it as `2 * v * factor`. The factor is smooth; only its formula has a hole.",
        "For small `|v|`, `atan2(|v|, w) / |v|` is `1 / w - |v|**2 / (3 * w**3)`. That has a hole "
        "of its own, at the half turn.",
        "Negate with `where`, since `sign` and `abs` go wrong at 0. Give each branch a harmless "
        "input in the rows that belong to the other: before the `sqrt`, and before dividing by w.",
    ),
)
def quaternion_to_rotation_vector(rotation_vector: Callable[..., Any]) -> None:
    def exact(q: Tensor) -> Tensor:
        rows = []
        for row in q:
            w, v = (-row if row[0] < 0 else row).split([1, 3])
            rows.append(2 * v / w if v.norm() < 1e-8 else 2 * v.norm().atan2(w) * v / v.norm())
        return torch.stack(rows)

    def rows(w: float, size: float) -> Tensor:
        q = torch.cat([torch.full((3, 1), w), size * F.normalize(torch.randn(3, 3))], dim=1)
        return q * torch.tensor([[1.0], [0.9], [1.1]])

    hole = "Near `v = 0` it is about `2 * v / w`. An epsilon, a clamp or a constant spoils that."
    cases = [
        ("ordinary rotations", rows(0.6, 0.8), "Follow the formula, row by row."),
        ("w < 0", rows(-0.8, 0.6), "Negate `v` along with `w`."),
        ("half turns", rows(0.0, 1.0), "At `w = 0`, `sign` is 0 and `abs` has slope 0."),
        *[
            (f"|v| near {size:g}", torch.cat([rows(1.0, size), rows(-1.0, size)]), hole)
            for size in (0.3, 0.08, 0.02, 5e-3, 1e-4, 1e-7, 1e-12, 1e-21, 1e-30, 0.0)
        ],
    ]
    together = torch.cat([q[:1] for _, q, _ in cases])
    for note, q, why in [*cases, ("rows of every kind", together, "Choose a branch for each row.")]:
        _accurate(
            rotation_vector,
            exact,
            {"q": q},
            note,
            value=why,
            slope=why,
            nonfinite="Backward runs through both branches, and one divides by zero or nearly so.",
            slope_error=2e-4,
        )
