"""Checks and hints for 10-numba.

Each loop is judged uncompiled on many inputs, then compiled for one signature: compiling is slow.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, cycle, repeat
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
import torch
from torch import Tensor

from gradschool import audit
from gradschool.kernels import reference
from gradschool_grader.checks.lesson10_rehearsal import (
    Rehearsal,
    own_loop,
    perform,
    recording,
    rehearse,
)
from gradschool_grader.exercises import expect
from gradschool_grader.exercises.exercise import exercise

_DTYPE = "NumPy allocates float64 unless told otherwise. Take the dtype from an input."


@exercise(
    "10.1",
    "Shares, copies or raises?",
    hints=(
        "Ask whether the other library can describe the same memory with a dtype and strides.",
        "`numpy()` and `from_numpy` never copy: they share or refuse. Any copy is made by "
        "another call in the expression.",
        "NumPy has no bfloat16, and torch has no negative strides. `force=True` detaches, and "
        "`contiguous` copies only if it has to.",
    ),
)
def crossing_the_border(crossing: object) -> None:
    def observe(case: str) -> str:
        x = torch.ones(2, 3)
        try:
            result = expect.evaluate(case, x=x, w=x.detach().requires_grad_())
        except (RuntimeError, TypeError, ValueError):
            return "raises"
        return "shares" if np.shares_memory(np.asarray(result), x.numpy()) else "copies"

    expect.predictions(
        crossing,
        observe,
        {
            "w.numpy()": "While grad mode is on, torch wants you to say that you leave the graph.",
            "w.numpy(force=True)": "It detaches, and a plain CPU tensor then needs no copy.",
            "x.T.numpy()": "An array has strides too, so a transpose crosses as it is.",
            "x.expand(4, 2, 3).numpy()": "NumPy accepts a stride of zero.",
            "x.contiguous().numpy()": "`x` is contiguous already, so it is no protection.",
            "x[:, :2].contiguous().numpy()": "The slice has gaps, which only a copy can close.",
            "x.bfloat16().numpy()": "NumPy has no such dtype.",
            "torch.tensor(x.numpy())": "Unlike `from_numpy`, `torch.tensor` always copies.",
            "torch.from_numpy(x.numpy()[::-1])": "A tensor cannot have a negative stride.",
        },
        choices=("shares", "copies", "raises"),
    )


def _result(
    got: object, want: Tensor, name: str, why: str, mistakes: Mapping[str, Tensor] | None = None
) -> None:
    """An array that a loop returned, which `rehearse` or `perform` has made into a tensor."""
    if not isinstance(got, Tensor):
        expect.fail(f"{name} is of type {type(got).__name__}, where an array was expected.")
    expect.that(
        got.dtype == want.dtype, f"{name} has dtype {got.dtype}; expected {want.dtype}.", _DTYPE
    )
    expect.that(
        not got.isnan().any(),
        f"{name} holds NaN. (The check fills `np.empty` with NaN, to show what was left unset.)",
        "An element was never written, or was read too early, or came from a division by zero.",
    )
    expect.values(got, want, name, why, mistakes=mistakes)


def _scan_inputs(batch: int, steps: int, dtype: torch.dtype = torch.float64) -> list[Tensor]:
    return [torch.randn(shape, dtype=dtype) for shape in [(batch, steps), (batch, steps), (batch,)]]


def _scan_trials() -> Iterator[tuple[Callable[..., Any], list[Tensor]]]:
    yield rehearse, _scan_inputs(3, 5)
    yield rehearse, _scan_inputs(4, 1)
    yield rehearse, _scan_inputs(1, 4, torch.float32)
    gated = _scan_inputs(2, 7)
    gated[0][:, ::3] = 0
    yield rehearse, gated
    yield perform, gated


def _gradients(function: Callable[..., Tensor], inputs: list[Tensor], grad: Tensor) -> list[Tensor]:
    leaves = [x.clone().requires_grad_() for x in inputs]
    return list(torch.autograd.grad(function(*leaves), leaves, grad))


@exercise(
    "10.2",
    "Compile the scan",
    hints=(
        "You need two loops, one over the sequences and one over the steps.",
        "Keep the latest state in a variable. What does it start as, and how often?",
        "Allocate with `np.empty_like(a)`. For each sequence `s`, start from `h0[s]`; at each "
        "step update the state and store it.",
    ),
)
def compile_the_scan(scan_forward: Any) -> None:
    own_loop(scan_forward, "scan_forward")
    for run, (a, b, h0) in _scan_trials():
        _result(
            run(scan_forward, {"a": a, "b": b, "h0": h0}),
            reference.linear_scan(a, b, h0),
            "The result",
            "Each sequence starts from its own `h0`, and each step uses the state just before it.",
            {"The first step ignores `h0`.": reference.linear_scan(a, b, torch.zeros_like(h0))},
        )


@exercise(
    "10.3",
    "Run it backwards",
    hints=(
        "Who reads `h[t]`? Its whole gradient has one term for each reader.",
        "The whole gradient of `h[t]` is `grad[t]` plus `a[t+1]` times that of `h[t+1]`. The "
        "three results all follow from it.",
        "Going from the last step to the first: add `grad[s, t]` to what you carry, use it for "
        "`b` and, times the previous state, for `a`, then multiply it by `a[s, t]`. What is left "
        "at the end belongs to `h0`.",
    ),
)
def run_it_backwards(scan_adjoint: Any) -> None:
    own_loop(scan_adjoint, "scan_adjoint")
    for run, (a, b, h0) in _scan_trials():
        h, grad = reference.linear_scan(a, b, h0), torch.randn_like(a)
        want_a, g, want_h0 = _gradients(reference.linear_scan, [a, b, h0], grad)
        got = run(scan_adjoint, {"a": a, "h0": h0, "h": h, "grad": grad})
        grad_a, grad_b, grad_h0 = expect.items(got, 3, why="Return (grad_a, grad_b, grad_h0).")
        unshifted = reference.linear_scan(a.flip(1), grad.flip(1), torch.zeros_like(h0)).flip(1)
        _result(
            grad_b,
            g,
            "`grad_b`",
            "It is the whole gradient of `h[t]`: from upstream, and from the next step.",
            {
                "Nothing is carried back from later steps.": grad,
                "`h[t]` is multiplied by `a[t+1]`, and you used `a[t]`.": unshifted,
            },
        )
        _result(
            grad_a,
            want_a,
            "`grad_a`",
            "`a[t]` multiplies the state before step t, which is `h0` at the first step.",
            {"At t = 0, `h[t - 1]` wraps round to the last state.": g * h.roll(1, 1)},
        )
        _result(grad_h0, want_h0, "`grad_h0`", "`h0` is read once, and multiplied by `a[0]`.")


@exercise(
    "10.4",
    "Does it compile again?",
    hints=(
        "Work out the dtype, the number of dimensions and the layout of each argument.",
        "Sizes and values are no part of a type. A number has a type too.",
        "Whole rows stay contiguous and part rows do not. `flip` copies. An elementwise "
        "operation keeps the order of its input's strides.",
    ),
)
def compiles_again(compiles: object) -> None:
    def signature(call: str) -> object:
        return expect.evaluate(call, x=torch.ones(4, 6), f=lambda *xs: [*map(numba.typeof, xs)])

    expect.predictions(
        compiles,
        lambda case: signature(case) != signature("f(x.numpy(), 0.5)"),
        {
            "f(torch.ones(900, 7).numpy(), 0.25)": "Sizes and values are no part of a type.",
            "f(x.double().numpy(), 0.5)": "Each dtype gets its own machine code.",
            "f(x.numpy(), 1)": "An integer is another type than a float.",
            "f(x.T.numpy(), 0.5)": "A transpose has layout F.",
            "f(x[1:3].numpy(), 0.5)": "Whole rows lie together, so the layout is still C.",
            "f(x[:, 1:3].numpy(), 0.5)": "There are gaps between the rows: layout A.",
            "f(x[0].numpy(), 0.5)": "The number of dimensions is part of the type.",
            "f(x.flip(1).numpy(), 0.5)": "torch has no negative strides, so `flip` makes a copy.",
            "f((x.T * 2).numpy(), 0.5)": "The new tensor keeps the order of its input's strides.",
        },
        choices=(True, False),
    )


def _numpy_scan(a: np.ndarray, b: np.ndarray, h0: np.ndarray) -> np.ndarray:
    h = np.empty_like(a)
    for t in range(a.shape[1]):
        h0 = h[:, t] = a[:, t] * h0 + b[:, t]
    return h


def _numpy_adjoint(
    a: np.ndarray, h0: np.ndarray, h: np.ndarray, grad: np.ndarray
) -> tuple[np.ndarray, ...]:
    g = _numpy_scan(np.roll(a, -1, 1)[:, ::-1], grad[:, ::-1], np.zeros_like(h0))[:, ::-1].copy()
    return g * np.column_stack([h0, h[:, :-1]]), g, g[:, 0] * a[:, 0]


def _is_function(value: Any, name: str) -> None:
    expect.that(
        isinstance(value, type) and issubclass(value, torch.autograd.Function),
        f"{name} is {expect.show(value)}, not a subclass of torch.autograd.Function.",
        "It has to be the class itself: not an instance, and not its `apply`.",
    )


def _both_ran(forwards: list[bool], adjoints: list[bool]) -> None:
    for name, calls in {"forward": forwards, "adjoint": adjoints}.items():
        expect.that(calls, f"The {name} loop was never called.", "The Function has to run it.")


def _passes_audit(function: Any, *inputs: Tensor) -> None:
    expect.trying(f"audit({function.__name__}, ...)")
    with expect.errors_mean(doing="The audit"):
        findings = audit(function, *inputs).findings
    if findings:
        expect.fail(f"{findings[0].kind}: {findings[0].message}", findings[0].fix)


@exercise(
    "10.5",
    "Wrap the loops",
    hints=(
        "Define the class inside `wrap`, so that its methods can see the two loops.",
        "Every tensor crosses the same way, the upstream gradient included. Save tensors, the "
        "output among them, and convert them again in backward.",
        "Cross with `t.detach().contiguous().numpy()` and come back with `torch.from_numpy`. "
        "Save `a`, `h0` and the very tensor that you return. Put `@once_differentiable` under "
        "backward's `@staticmethod`.",
    ),
)
def wrap_the_loops(wrap: Callable[..., Any]) -> None:
    forwards: list[bool] = []
    adjoints: list[bool] = []
    scan = expect.call(wrap, recording(_numpy_scan, forwards), recording(_numpy_adjoint, adjoints))
    _is_function(scan, "The result")
    strided = [x.requires_grad_() for x in (*torch.randn(2, 5, 3).mT, torch.randn(6)[::2])]
    for inputs in ([x.requires_grad_() for x in _scan_inputs(2, 4)], strided):
        expect.matches(
            scan.apply,
            reference.linear_scan,
            *inputs,
            wrong_value="Give the forward loop `a`, `b` and `h0`, and return its result.",
            wrong_gradient="The adjoint takes (a, h0, h, grad), and its results are in order.",
        )
    _both_ran(forwards, adjoints)
    expect.backward(expect.call(scan.apply, *strided, note="then `.sum().backward()`").sum())
    for name, calls in {"forward": forwards, "adjoint": adjoints}.items():
        expect.that(
            all(calls),
            f"The {name} loop was given an array that is not contiguous.",
            "`numpy()` keeps the strides of an input, a saved tensor or an upstream gradient.",
        )

    def refuses(*inputs: Tensor) -> bool:
        forwards.clear()
        try:
            scan.apply(*inputs)
        except Exception as error:
            return isinstance(error, ValueError) and not forwards
        return False

    misfits: list[list[tuple[int, ...]]] = [
        [(3, 4), (3, 2), (3,)],
        [(3, 4), (1, 4), (3,)],
        [(3, 4), (3, 4), (4,)],
        [(3, 4), (3, 4), (3, 1)],
        [(3,), (3,), (3,)],
    ]
    for shapes in misfits:
        expect.trying(f"apply with shapes {', '.join(map(str, shapes))}")
        expect.that(
            refuses(*map(torch.randn, shapes)),
            "There was no ValueError before the loop ran.",
            "A compiled loop trusts the shape of `a`, and would read past the end of the others.",
        )
    _passes_audit(scan, *_scan_inputs(2, 3))


@exercise(
    "10.6",
    "A fair stopwatch",
    hints=(
        "Which calls pay for compilation? There are two.",
        "Run one whole step and throw its time away. Then time each step on its own.",
        "`torch.autograd.grad(fn(*inputs).sum(), inputs)` is a step that touches no `.grad`. "
        "Collect the differences of `clock()` in a list, and take the median.",
    ),
)
def fair_stopwatch(step_time: Callable[..., Any]) -> None:
    def timed(forward: float, backward: float, repeats: int) -> None:
        now = [100.0]
        # Other programs slow the steps in a cycle, so that no warm-up changes the median.
        delays = [2.0, 70.0, 0.0, 3.0, 1.0][:repeats]
        forward_costs = chain([5000.0], cycle(forward + delay for delay in delays))
        backward_costs = chain([9000.0], repeat(backward))

        def spend(costs: Iterator[float]) -> None:
            now[0] += next(costs)

        def fn(a: Tensor, b: Tensor) -> Tensor:
            spend(forward_costs)
            product = a * b
            product.register_hook(lambda _: spend(backward_costs))
            return product

        a, b = (torch.randn(3, requires_grad=True) for _ in range(2))
        a.grad = torch.ones(3)
        got = expect.call(step_time, fn, [a, b], repeats, lambda: now[0])
        expect.that(isinstance(got, float), f"The result is {expect.show(got)}, not a float.")
        want = forward + backward + float(np.median(delays))
        seen = f"The result is {got:g}; by the check's clock the median step took {want:g}."
        expect.that(got < 1800, seen, "That includes compiling. Warm up backward and forward.")
        expect.that(got >= forward + backward, seen, "Time both passes, by `clock()`.")
        expect.that(
            abs(got - want) < 1e-3,
            seen,
            "The steps take different times. Time each on its own, and take the median.",
        )
        expect.that(
            b.grad is None and a.grad is not None and bool((a.grad == 1).all()),
            "The .grad of an input changed.",
            "`backward()` adds to it. There is a call that returns the gradients instead.",
        )

    timed(40.0, 250.0, 1)
    timed(100.0, 200.0, 5)


@exercise(
    "10.7",
    "A race in the adjoint",
    hints=(
        "Which two values of `i` write to the same element? Can two values of `d`?",
        "Divide the work by what is written, so that each element of the result has one owner.",
        "Let each iteration of the `prange` own one column, or one row, of the table, and go "
        "through all of `index` in an ordinary loop inside it.",
    ),
)
def adjoint_race(lookup_adjoint: Any) -> None:
    own_loop(lookup_adjoint, "lookup_adjoint")
    why = "Each row of the table gets the sum of the gradients of all its lookups."
    for count, width, rows, dtype in [(7, 2, 9, torch.float32), (23, 5, 4, torch.float64)]:
        index, grad = torch.randint(rows, (count,)), torch.randn(count, width, dtype=dtype)
        index[:2], index[-1] = torch.tensor([0, rows - 1]), 0
        inputs = {"index": index, "grad": grad, "grad_table": grad.new_zeros(rows, width)}
        want = inputs["grad_table"].index_add(0, index, grad)
        rehearsal = Rehearsal()
        _result(
            rehearse(lookup_adjoint, inputs, "grad_table", rehearsal), want, "`grad_table`", why
        )
    expect.that(
        lookup_adjoint.targetoptions.get("parallel") and len(rehearsal.busy_iterations) > 1,
        "The adding is not shared among threads.",
        "It needs `parallel=True`, and a `prange` loop in which several iterations write sums.",
    )
    sums = want.numpy()
    expect.that(
        not any(x.shape == sums.shape and np.allclose(x, sums) for x in rehearsal.serial_work),
        "The sums were finished before the `prange` loop began.",
        "One thread did all the adding. Move it into that loop.",
    )
    _result(perform(lookup_adjoint, inputs, "grad_table"), want, "`grad_table`", why)


def _grow_inputs(n: int, dtype: torch.dtype = torch.float64) -> list[Tensor]:
    w = torch.randn(n, n, dtype=dtype)
    w[n // 2, 0] = 0
    return [torch.rand((), dtype=dtype) + 0.5, w]


@exercise(
    "10.8",
    "The growing buffer, compiled",
    hints=(
        "`y[j]` is read by the loss and by every later element. When is its gradient complete?",
        "Go through `i` from the end. By then the gradient of `y[i]` is whole, and each product "
        "`w[i, j] * y[j]` hands a share of it to both factors.",
        "Start from a copy of `grad` and a zeroed `grad_w`. For `j < i`, the weight gets the total "
        "of `i` times `y[j]`, and the total of `j` grows by the total of `i` times the weight. "
        "`x` gets the total of 0.",
    ),
)
def compiled_buffer(grow_forward: Any, grow_adjoint: Any, Grow: Any) -> None:
    own_loop(grow_forward, "grow_forward")
    own_loop(grow_adjoint, "grow_adjoint")
    _is_function(Grow, "`Grow`")
    expect.without(Grow, "causal_dot", why="It has to run your own two loops.")
    direct = "`y[j]` also reaches the loss through every later element, so go from the end."
    largest = _grow_inputs(6)
    for run, (x, w) in [
        (rehearse, largest),
        (rehearse, _grow_inputs(1)),
        (rehearse, _grow_inputs(3, torch.float32)),
        (perform, largest),
    ]:
        y = reference.causal_dot(x, w)
        grad = torch.randn_like(y)
        want_x, want_w = _gradients(reference.causal_dot, [x, w], grad)
        unread = torch.ones_like(w, dtype=torch.bool).triu()
        for matrix in (w, w.masked_fill(unread, torch.nan)):
            got = run(grow_forward, {"x": x.item(), "w": matrix})
            _result(got, y, "`y`", "`y[0]` is `x`, and `y[i]` sums `w[i, j] * y[j]` for `j < i`.")
            got = run(grow_adjoint, {"w": matrix, "y": y, "grad": grad})
            grad_x, grad_w = expect.items(got, 2, why="Return (grad_x, grad_w).")
            _result(expect.tensor(grad_x, "`grad_x`").to(x.dtype), want_x, "`grad_x`", direct)
            why = "Below the diagonal it is the whole gradient of `y[i]` times `y[j]`; else zero."
            _result(grad_w, want_w, "`grad_w`", why)

    # The loops have now run compiled. `Grow` gets them uncompiled, since it may pass wrong shapes.
    forwards: list[bool] = []
    adjoints: list[bool] = []
    loops = {
        "grow_forward": recording(Rehearsal().uncompiled(grow_forward), forwards),
        "grow_adjoint": recording(Rehearsal().uncompiled(grow_adjoint), adjoints),
    }
    matches = partial(
        expect.matches,
        Grow.apply,
        reference.causal_dot,
        wrong_value="The loops are right, so look at what `Grow.forward` gives to its loop.",
        wrong_gradient="The loops are right, so look at what `Grow.backward` passes and returns. "
        "A loop gives a Python float, which `torch.tensor` rounds to float32 unless told a dtype.",
    )
    with patch.dict(grow_forward.py_func.__globals__, loops):
        for x, w in (_grow_inputs(5), _grow_inputs(4, torch.float32)):
            matches(x.requires_grad_(), w.T.requires_grad_())
        _both_ran(forwards, adjoints)
        _passes_audit(Grow, *_grow_inputs(3))
