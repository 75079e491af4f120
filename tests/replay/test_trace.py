"""A replay reports the engine's own backward pass, and leaves no mark."""

import doctest
import gc
import random
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from gradschool import replay, replayer
from gradschool.graphs import layout
from gradschool.graphs.capture import take_snapshot, walk
from gradschool.replayer.trace import record


def leaf(*values):
    return torch.tensor(values or (1.0, 2.0), requires_grad=True)


def with_backward(backward):
    class Custom(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())

    Custom.backward = staticmethod(lambda ctx, grad: backward(grad))
    return Custom.apply


def test_docstring_example():
    result = doctest.testmod(replayer)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("seed", range(8))
def test_order_and_gradients_are_those_of_a_real_backward(seed):
    pick = random.Random(seed)
    leaves = [leaf(pick.random(), pick.random()) for _ in range(4)]
    pool = list(leaves)
    for _ in range(12):
        operation = pick.choice([torch.add, torch.mul, torch.sub, lambda a, b: a.sin()])
        pool.append(operation(pick.choice(pool), pick.choice(pool)))
    loss = torch.stack(pool[-5:]).sum()
    trace = record(loss, torch.ones(()))
    real = []
    for node_id, node in enumerate(walk([loss])):
        node.register_prehook(lambda grads, node_id=node_id: real.append((node_id, grads[0])))
    loss.backward()
    assert [step.node for step in trace.steps] == [node_id for node_id, _ in real]
    for step, (_, grad) in zip(trace.steps, real, strict=True):
        shown = step.arriving[0].full.replace("[", "").replace("]", "").split(",")
        assert list(map(float, shown)) == pytest.approx(grad.flatten().tolist(), rel=1e-3)


def test_grads_are_left_as_they_were_and_counted_in():
    w, b = leaf(), leaf()
    h = w * b
    h.retain_grad()
    loss = h.sum()
    loss.backward(retain_graph=True)
    b.grad = None
    before = w.grad, h.grad
    text = repr(replay(loss))
    assert "w.grad, with what it held, becomes [2, 4]" in text
    assert "h.grad, with what it held, becomes [2, 2]" in text
    assert "b.grad becomes [1, 2]" in text
    assert w.grad is before[0] and h.grad is before[1] and b.grad is None
    assert (w.grad.tolist(), h.grad.tolist()) == ([1, 2], [1, 1])


def test_a_retained_gradient_that_has_no_name_is_restored():
    def hide():
        h = leaf() * 2
        h.retain_grad()
        return h.sum(), lambda: h.grad

    loss, grad = hide()
    assert "its .grad becomes [1, 1]" in repr(replay(loss))
    assert grad() is None


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_and_optimizers_inside_backward(reentrant):
    x, layer, steps = leaf(), nn.Linear(2, 2), []
    layer.weight.grad = torch.ones(2, 2)
    for tensor in (x, layer.weight):
        tensor.register_post_accumulate_grad_hook(steps.append)
    loss = checkpoint(layer, x, use_reentrant=reentrant).sum()
    assert "x.grad becomes" in repr(replay(loss))
    assert steps == [] and x.grad is None and layer.bias.grad is None
    assert layer.weight.grad.tolist() == [[1, 1], [1, 1]]
    loss.backward()
    assert len(steps) == 2 and layer.weight.grad.tolist() == [[2, 3], [2, 3]]


def test_random_state_and_the_given_gradient_are_left_alone():
    noisy = with_backward(lambda g: g.add_(torch.rand(2) + random.random() + np.random.rand()))
    y, gradient = noisy(leaf()), torch.ones(2)
    before = torch.get_rng_state(), random.getstate(), np.random.get_state()
    assert "finishes" in repr(replay(y, gradient=gradient))
    assert torch.equal(torch.get_rng_state(), before[0]) and random.getstate() == before[1]
    np.testing.assert_equal(np.random.get_state(), before[2])
    assert gradient.tolist() == [1, 1]


@pytest.mark.parametrize("broken", [False, True])
def test_the_graph_is_neither_changed_nor_kept(broken):
    gc.disable()
    try:
        h = leaf() * 2
        loss = h.sin().sum()
        if broken:
            h.add_(1)
        before, alive = take_snapshot([loss]), weakref.ref(h)
        first, second = replay(loss), replay(loss)
        assert take_snapshot([loss]) == before and repr(first) == repr(second)
        del h, loss
        assert alive() is None
    finally:
        gc.enable()


def test_it_stops_at_a_stale_node():
    w, b = leaf(), leaf()
    y = w.exp()
    y += 1
    lines = repr(replay((y + b).sum())).splitlines()
    assert "b.grad becomes [1, 1]" in lines[2]
    assert lines[-3].startswith("5. ExpBackward0")
    assert lines[-2].endswith("changed in place. Nothing reaches w.")
    assert "expected version 0" in lines[-1]


def test_it_stops_at_a_freed_node():
    loss = leaf().sin().sum()
    loss.backward()
    assert "2. SinBackward0: takes [1, 1]\nBackward stops here: an earlier" in repr(replay(loss))


def test_it_stops_at_a_backward_or_a_hook_that_raises():
    text = repr(replay(with_backward(lambda grad: 1 / 0)(leaf()).sum()))
    assert "2. CustomBackward" in text and "ZeroDivisionError" in text
    h = leaf().sin()
    h.register_hook(lambda grad: {}["key"])
    assert "2. SinBackward0\nBackward stops here: a hook" in repr(replay(h.sum()))


def test_only_the_first_non_finite_gradient_is_flagged():
    x = leaf(1.0, 0.0)
    lines = repr(replay((x * x).acos().sum())).splitlines()
    assert lines[1].startswith("2. AcosBackward0") and "-inf" in lines[1]
    assert [i for i, line in enumerate(lines) if "non-finite" in line] == [2]


def test_hooks_none_gradients_and_frozen_leaves():
    w, cut, frozen = leaf(), leaf(), leaf()
    w.register_hook(lambda grad: grad * 10)
    loss = (w + with_backward(lambda grad: None)(cut) + frozen).sum()
    frozen.requires_grad_(False)
    with torch.no_grad():
        text = repr(replay(loss))
    assert "w.grad becomes [10, 10]" in text and "sends None to cut" in text
    assert text.endswith("Nothing reaches cut, frozen.")


def test_sparse_complex_and_meta_gradients():
    table = nn.Embedding(3, 2, sparse=True)
    assert "weight.grad becomes sparse, all 1" in repr(replay(table(torch.tensor([0])).sum()))
    z = torch.tensor(3 + 4j, requires_grad=True)
    assert "z.grad becomes 0.6+0.8j" in repr(replay(z.abs()))
    assert "finishes" in repr(replay(torch.ones(2, device="meta", requires_grad=True).sum()))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((1.5,), TypeError, "of type float"),
        ((torch.ones(()),), ValueError, "does not require grad"),
        ((leaf(1.0),), ValueError, "is a leaf"),
        ((leaf() * 2,), ValueError, r"shape \(2,\).*gradient="),
        ((leaf().sum() * 1j,), ValueError, "one real number"),
        ((leaf() * 2, torch.ones(3)), ValueError, r"has shape \(3,\)"),
        ((leaf() * 2, [1, 1]), TypeError, "not list"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        replay(*arguments)


def test_a_function_that_a_trial_would_spoil_is_refused():
    function = with_backward(lambda grad: grad)
    function.__self__.clear_saved_tensors_on_access = True
    with pytest.raises(ValueError, match="clear_saved_tensors_on_access"):
        replay(function(leaf()).sum())


def test_saving_and_a_failed_layout(monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "_back_ends", lambda image_format: {"dot": [str(tmp_path / "no")]})
    shown = replay(leaf().sum())
    shown.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "No picture" in page and "SumBackward0" in page
    with pytest.raises(ValueError, match=r"\.html"):
        shown.save(tmp_path / "page.svg")
