"""Checks and hints for 02-leaves."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gradschool_grader.checks.lesson01_engine import residual_root
from gradschool_grader.exercises import expect
from gradschool_grader.exercises.exercise import exercise


@exercise(
    "2.1",
    "Which are leaves?",
    hints=(
        "Ask of each expression whether autograd recorded an operation to make it.",
        "Nothing is recorded if no input requires grad, if the result cannot have a gradient, or "
        "if the method has no work to do and returns the tensor itself.",
        "`.to` and `.contiguous` return `w` itself when it already fits. `nn.Parameter` starts a "
        "new history. `requires_grad_()` sets a flag and never removes a `grad_fn`.",
    ),
)
def which_are_leaves(is_leaf: object) -> None:
    setup = "w = torch.ones(2, 3, requires_grad=True); x = torch.ones(2, 3)"
    expect.predictions(
        is_leaf,
        lambda case: expect.evaluate(setup, case).is_leaf,
        {
            "x * 2": "No input requires grad, so nothing is recorded, however it was computed.",
            "w * 1": "Autograd records the operation even if it leaves the values as they were.",
            "w > 0": "A boolean tensor cannot have a gradient, so a comparison is not recorded.",
            "w.view(6)": "A view shares memory with `w`, but it is another tensor, with a grad_fn.",
            "w.to(torch.float64)": "A cast makes a copy, and the copy is recorded.",
            "w.to(torch.float32)": "With nothing to convert, `.to` returns the tensor itself.",
            "w.contiguous()": "`w` is contiguous already, so the call returns `w` itself.",
            "w.T.contiguous()": "The transpose is recorded, and so is the copy that follows it.",
            "w.clone()": "A clone has its own memory, but gradients flow through it to `w`.",
            "(x * 2).requires_grad_()": "The flag came after the product, which was not recorded.",
            "(w * 2).requires_grad_()": "Setting a flag that is set already removes no history.",
            "nn.Parameter(w * 2)": "A Parameter takes its argument's values without the history.",
        },
        choices=(True, False),
    )


@exercise(
    "2.2",
    "Who gets the gradient?",
    hints=(
        "After the case has run, are `v` and `w` one tensor or two?",
        "A name shows a gradient if its tensor is a leaf, and the loss was computed from that "
        "tensor or from something recorded as made from it.",
        "`w.float()` and `w -= ...` leave one tensor with two names. `nn.Parameter(w)` is a new "
        "leaf with no link to the old one.",
    ),
)
def who_gets_the_gradient(has_grad: object) -> None:
    def observe(case: str) -> str:
        v, w = expect.evaluate(
            "w = torch.ones(3, requires_grad=True); v = w",
            case,
            "(w * w).sum().backward(); v.grad is not None, w.grad is not None",
        )
        return "both" if v and w else "v" if v else "w" if w else "neither"

    expect.predictions(
        has_grad,
        observe,
        {
            "w = w + 0": "`w` now names a result. The gradient passes through it to the leaf, `v`.",
            "v = v + 0": "Only the name `v` moved, to a result that the loss does not use.",
            "w = w.float()": "It is float32 already, so the two names still share one tensor.",
            "w = w.view(3)": "A view is a recorded result, even with the same shape and memory.",
            "w = nn.Parameter(w)": "The Parameter is a new leaf, with no link back to `v`.",
            "w = v = w / w.norm()": "Both names moved. The leaf gets its gradient and has no name.",
            "w = torch.ones(3, requires_grad=True)": "The loss never sees the first tensor.",
            "with torch.no_grad(): w -= 0.5": "`-=` writes into the tensor, so no name moves.",
        },
        choices=("v", "w", "both", "neither"),
    )


@exercise(
    "2.3",
    "Keep the leaf",
    hints=(
        "Which of the steps are recorded, and what makes autograd record them?",
        "Nothing is recorded until some tensor requires grad, so the order of the steps matters.",
        "Draw, shape, cast and scale a plain tensor. Call `.requires_grad_()` on the result.",
    ),
)
def keep_the_leaf(make_weights: Callable[..., Any]) -> None:
    recorded = {"MulBackward0": "scaling", "DivBackward0": "scaling", "ToCopyBackward0": "cast"}
    for rows, cols, dtype in [(60, 50, torch.float32), (30, 120, torch.float64)]:
        weights = expect.tensor(expect.call(make_weights, rows, cols, dtype))
        step = recorded.get(type(weights.grad_fn).__name__, "last step")
        expect.leaf(
            weights,
            why=f"The {step} was recorded: the leaf is the tensor from before it, and you no "
            "longer have a name for that one.",
            no_grad="It is a leaf, as is every tensor that needs no gradient. Set the flag last.",
        )
        expect.that(
            weights.shape == (rows, cols) and weights.dtype == dtype,
            f"The result has shape {tuple(weights.shape)} and dtype {weights.dtype}.",
            "The shape and the cast still have to happen, before the flag is set.",
        )
        mean, spread = weights.mean().item(), weights.std().item()
        expect.that(
            abs(mean) < 0.002 and 0.009 < spread < 0.011,
            f"The weights have mean {mean:.3g} and standard deviation {spread:.3g}; "
            "expected about 0 and 0.01.",
            "They should still be normal samples scaled by 0.01.",
        )


def _many_paths(leaf: Tensor) -> Tensor:
    """A result of `leaf`, whose graph stops a walk that would follow every path."""
    members = {
        "grad_fn": residual_root(leaf, 30),
        "__torch_function__": nn.Parameter.__torch_function__,
    }
    return leaf.exp().as_subclass(type("Tensor", (Tensor,), members))


@exercise(
    "2.4",
    "Find the leaves",
    hints=(
        "Start at `t.grad_fn` and follow `next_functions`. Which nodes have a `variable`?",
        "An entry of `next_functions` is `(node, index)`, and its node is `None` for an input "
        "that needs no gradient. Two paths can lead to the same node.",
        "Keep a list of nodes to visit and a set of nodes seen, and loop until the list is empty. "
        "Deal first with a `t` that has no `grad_fn`.",
    ),
)
def find_the_leaves(leaves_of: Callable[..., Any]) -> None:
    a, b, c = (torch.randn(3, requires_grad=True) for _ in range(3))
    data, twin = torch.randn(3), a.detach().clone().requires_grad_()
    errors = {
        "NoneType": "A node is None for an input that needs no gradient, and a leaf has no node.",
        "RecursionError": "Python allows about 1,000 nested calls. Keep your own list of nodes.",
        "Boolean value of Tensor": "`in` on a list compares tensors by value. Track the nodes.",
    }

    def finds(t: Tensor, wanted: list[Tensor], note: str, why: str) -> None:
        found = expect.call(leaves_of, t, note=note, errors=errors)
        found = expect.items(found, len(wanted), why=why)
        expect.that(
            {id(leaf) for leaf in found} == {id(leaf) for leaf in wanted},
            "The list does not hold the leaves themselves.",
            "Return each AccumulateGrad node's `variable`: not the node, and not a copy.",
        )
        expect.that(
            all(leaf.grad is None for leaf in wanted),
            "A leaf's .grad was filled.",
            "Read the graph without running backward through it.",
        )

    finds((a * b).sin() + c, [a, b, c], "on (a * b).sin() + c", "Follow every next function.")
    finds(a * data, [a], "on a * data", "`data` needs no gradient, so it has no node.")
    finds(a.exp() * a, [a], "on a.exp() * a", "Two paths reach `a`. Skip a node seen before.")
    finds(a + twin, [a, twin], "on two leaves with equal values", "They are still two tensors.")
    finds(a, [a], "on a leaf", "It has no grad_fn, yet backward from it fills its own .grad.")
    finds(data * 2, [], "on a tensor with no graph", "Backward could fill nothing from here.")
    finds(_many_paths(a), [a], "on 30 residual blocks", "Every path ends at the same leaf.")
    chain = b
    for _ in range(5000):
        chain = chain + 1
    finds(chain, [b], "on a chain of 5,000 additions", "The leaf is at the far end.")


@exercise(
    "2.5",
    "The rotated cloud",
    hints=(
        "There are two faults. Which tensor does `points` name on the last line, and which tensor "
        "does `zero_` write to?",
        "The leaf needs a name that it keeps. The zeros must reach what the layer reads.",
        "Give the product a name of its own, assign zero through the mask with `=`, and return "
        "the gradient of the leaf.",
    ),
)
def rotated_cloud(cloud_gradient: Callable[..., Any]) -> None:
    for n in (9, 14):
        coordinates, layer = torch.randn(n, 3), nn.Linear(3, 2)
        rotation = torch.linalg.qr(torch.randn(3, 3)).Q
        with expect.unchanged({"coordinates": coordinates}, "Work on a copy of the caller's data."):
            got = expect.call(cloud_gradient, coordinates, rotation, layer)
        expect.tensor(got, why="That is the .grad of a non-leaf: the name has moved off the leaf.")
        expect.that(
            not coordinates.requires_grad,
            "`coordinates` now requires grad.",
            "requires_grad_() sets the flag on the tensor itself, which is the caller's. Copy it.",
        )
        at_layer = layer.weight.detach().sum(dim=0).expand(n, 3)
        rotated = coordinates @ rotation
        at_rotated = at_layer * (rotated[:, 2:] >= 0)
        expect.values(
            got,
            at_rotated @ rotation.T,
            why="Rotate, zero the points below the floor, apply the layer and sum, in that order.",
            mistakes={
                "No coordinate was zeroed, as far as autograd knows. A mask makes a copy, and a "
                "write under no_grad is not recorded.": at_layer @ rotation.T,
                "That zeroes each negative coordinate. Here a point is zeroed as a whole, if its "
                "last coordinate is negative.": (at_layer * (rotated > 0)) @ rotation.T,
                "That is the gradient of the rotated cloud, not the original one.": at_rotated,
                "That is the gradient at the layer's input, not at the leaf.": at_layer,
            },
        )


@exercise(
    "2.6",
    "Your own optimizer step",
    hints=(
        "Inside the loop `p` is only a name. What does `p = ...` change, and what does `p -= ...`?",
        "Write into the tensor, with recording off. Some `.grad` may be `None`.",
        "Under `torch.no_grad()`, for each `p` with a gradient: subtract in place, then set "
        "`p.grad = None`.",
    ),
)
def own_optimizer_step(sgd_step: Callable[..., Any]) -> None:
    expect.without(sgd_step, "optim", "SGD", "data", why="Write in place under torch.no_grad().")
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 2))
    unused = nn.Parameter(torch.randn(2))
    errors = {"NoneType": "A parameter that took no part in the loss has no .grad. Skip it."}
    for lr, decay in [(0.1, 0.3), (0.5, 0.05)]:
        model(torch.randn(5, 4)).square().sum().backward()
        before = {name: (p.detach().clone(), p.grad) for name, p in model.named_parameters()}
        wanted = {
            name: p - lr * (g + decay * p) for name, (p, g) in before.items() if g is not None
        }
        with expect.unchanged({"unused": unused}, "With no gradient it gets no decay either."):
            params = [unused, *model.parameters()]
            expect.call(sgd_step, params, lr, decay, errors=errors, note="with the first unused")
        for name, p in model.named_parameters():
            expect.leaf(p, f"`{name}`", no_grad="Stop the recording, and leave the flag alone.")
            expect.values(
                p,
                wanted[name],
                f"The model's `{name}`",
                "Subtract lr * (p.grad + decay * p), all computed from the old `p`.",
                mistakes={
                    "It has not moved. `p = ...` makes a new tensor, and the model keeps the old "
                    "one.": before[name][0]
                },
            )
            expect.that(
                p.grad is None,
                f"`{name}.grad` is not None after the step.",
                "The next backward adds to whatever is there. Set it to None.",
            )


@exercise(
    "2.7",
    "Does it train?",
    hints=(
        "Follow two tensors in each case: the one that the optimizer holds, and the one named `w`.",
        "The step changes the optimizer's tensor if a gradient reached it. Does `w` see that?",
        "A cast has memory of its own, and a view does not. The optimizer checks for a leaf when "
        "it is built, and never checks `requires_grad`.",
    ),
)
def does_it_train(outcome: object) -> None:
    def observe(case: str) -> str:
        try:
            moved = expect.evaluate(
                case,
                "before = w.tolist(); (w * w + ones()).sum().backward(); opt.step()",
                "w.tolist() != before",
                ones=lambda: torch.ones(3, requires_grad=True),
                sgd=lambda t: torch.optim.SGD([t], lr=0.1),
            )
        except (RuntimeError, ValueError):
            return "raises"
        return "trains" if moved else "stuck"

    held = "w = ones(); opt = sgd(w); "
    expect.predictions(
        outcome,
        observe,
        {
            "w = ones() / 3; opt = sgd(w)": "The division is recorded, and a non-leaf is refused.",
            "w = nn.Parameter(ones() / 3); opt = sgd(w)": "The Parameter is a new leaf.",
            "w = torch.ones(3); opt = sgd(w)": "It is a leaf, so the optimizer accepts it, and "
            "then skips it for having no gradient.",
            "w = torch.ones(3); opt = sgd(w); w.requires_grad_()": "The flag is set on the very "
            "tensor that the optimizer holds.",
            held + "w = w.double()": "The float32 leaf moves, but `w` is a copy made before that.",
            held + "w = ones()": "The optimizer still holds the first tensor.",
            held + "w.mul_(2)": "A leaf that requires grad cannot be written while recording.",
            held + "w = w.view(3, 1)": "The gradient reaches the leaf through the view, and the "
            "view shows the leaf's memory.",
        },
        choices=("trains", "stuck", "raises"),
    )


@exercise(
    "2.8",
    "A layer that half learns",
    hints=(
        "Print `list(UnitRows(3, 2, torch.float64).named_parameters())`. What happens to each "
        "`Parameter` before it is assigned?",
        "`nn.Parameter(...)` must be the last thing done to each value. That alone normalises the "
        "rows once, and one step later they are no longer of length 1.",
        "Store the raw `direction` as a Parameter. In `forward`, divide it by its row norms into "
        "a local variable, with recording on.",
    ),
)
def half_learning_layer(UnitRows: Callable[..., Any]) -> None:
    def formula(x: Tensor, direction: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return gain * (x @ nn.functional.normalize(direction, dim=1).T) + bias

    for inputs, outputs, dtype in [(4, 3, torch.float32), (2, 5, torch.float64)]:
        layer = expect.call(UnitRows, inputs, outputs, dtype)
        found = dict(layer.named_parameters())
        expect.that(
            found.keys() == {"direction", "gain", "bias"},
            f"Its parameters are {sorted(found)}; expected bias, direction and gain.",
            "An operation on a Parameter gives a plain tensor, which a module does not register.",
        )
        direction = found["direction"]
        expect.that(
            direction.shape == (outputs, inputs) and direction.dtype == dtype,
            f"`direction` has shape {tuple(direction.shape)} and dtype {direction.dtype}; "
            f"expected {(outputs, inputs)} and {dtype}.",
            "Give it its shape and dtype before you wrap it.",
        )
        expect.that(
            len(direction.unique()) > outputs,
            "The first `direction` is not random.",
            "Rows that start alike compute the same thing. Keep torch.randn.",
        )
        start = torch.ones(outputs, dtype=dtype)
        expect.values(found["gain"], 0.1 * start, "The first `gain`", tolerance=1e-6)
        expect.values(found["bias"], 0 * start, "The first `bias`")
        for _ in range(2):
            layer.zero_grad()
            with torch.no_grad():
                for p in found.values():
                    p += torch.randn_like(p)
            twins = {name: p.detach().clone().requires_grad_() for name, p in found.items()}
            x = torch.randn(6, inputs, dtype=dtype)
            want, upstream = formula(x, **twins), torch.randn(6, outputs, dtype=dtype)
            with expect.unchanged(found, "Leave the leaf free, and compute the unit rows from it."):
                got = expect.call(layer, x, note="after its parameters were updated")
            stale = "The rows must be scaled to length 1 on every forward pass, not only once."
            expect.values(got, want, "The output", stale)
            expect.backward(got, upstream)
            grads = torch.autograd.grad(want, list(twins.values()), upstream)
            for (name, p), grad in zip(found.items(), grads, strict=True):
                unrecorded = "The norm depends on `direction`, so autograd must record it too."
                expect.gradient(p, grad, name, unrecorded, missing=unrecorded)


def _leashed(
    start: Tensor, loss_fn: Callable[..., Tensor], radius: float, lr: float, steps: int, slip: str
) -> Tensor:
    """What 2.9 asks for, or what it gives with one slip."""
    points = start.detach().clone().requires_grad_()
    optimizer = torch.optim.Adam([points], lr=lr)
    for step in range(1, steps + 1):
        if slip == "new optimizer":
            optimizer = torch.optim.Adam([points], lr=lr)
        if slip != "accumulates":
            optimizer.zero_grad()
        loss_fn(points).backward()
        optimizer.step()
        if slip != "projects last" or step == steps:
            with torch.no_grad():
                points.copy_(start + (points - start).renorm(2, 0, radius))
    return points.detach()


@exercise(
    "2.9",
    "Points on a leash",
    hints=(
        "You need one leaf of your own, made once, that both the optimizer and `loss_fn` see on "
        "every step.",
        "A clone made under `torch.no_grad()` has new memory and no history. The projection is an "
        "update: it has to write into that leaf.",
        "After `optimizer.step()`, under `no_grad`: take `offset = points - start`, scale each row "
        "by `(radius / its length).clamp(max=1)`, and `points.copy_(start + offset)`.",
    ),
)
def points_on_a_leash(nudge: Callable[..., Any]) -> None:
    for kind in ("a plain tensor", "a leaf that requires grad", "the output of a model"):
        source = torch.randn(8, 3, requires_grad=kind != "a plain tensor")
        start = source.tanh() if kind == "the output of a model" else source
        target = start.detach() + torch.randn(8, 3) * torch.linspace(0.05, 2, 8)[:, None]
        # The last point feels no pull and never moves, so a projection meets a distance of zero.
        pull = torch.tensor([1.0] * 7 + [0.0])[:, None]

        def loss_fn(points: Tensor, target: Tensor = target, pull: Tensor = pull) -> Tensor:
            return (pull * (points - target).square()).sum()

        args = (start, loss_fn, 0.5, 0.15, 8)
        errors = {"non-leaf": "A clone of a tensor that requires grad is recorded: not a leaf."}
        with expect.unchanged({"start": start}, "Your leaf needs memory of its own: clone it."):
            got = expect.tensor(expect.call(nudge, *args, note=f"on {kind}", errors=errors))
        expect.that(
            source.grad is None and source.requires_grad == (kind != "a plain tensor"),
            "The caller's tensor was given a gradient, or had its flag changed.",
            "Make your own leaf, with no recorded link to `start`.",
        )
        expect.that(not got.requires_grad, "The result requires grad.", "Switch the flag off.")
        expect.that(
            got.isfinite().all(),
            "The result holds NaN or inf.",
            "A point that has not moved is at distance zero, and 0 / 0 is NaN.",
        )
        expect.values(
            got,
            _leashed(*args, slip=""),
            why="Each point has its own distance from its start, and only those beyond the radius "
            "move back.",
            tolerance=1e-3,
            mistakes={
                "Only the first step counted. `points = ...` made a new tensor, and the optimizer "
                "holds the old one.": _leashed(*args[:-1], 1, slip=""),
                "A new optimizer on each step forgets Adam's running averages. Keep one leaf and "
                "one optimizer.": _leashed(*args, slip="new optimizer"),
                "Gradients piled up in .grad. Clear it on each step.": _leashed(
                    *args, slip="accumulates"
                ),
                "The leaf was projected only at the end. Do it after every step.": _leashed(
                    *args, slip="projects last"
                ),
            },
        )
