"""The snapshot says what torch's graph holds, and disturbs nothing."""

import doctest
import gc
import pickle
import sys
import types
import warnings
import weakref
from collections import namedtuple

import pytest
import torch
from torch import nn
from torch.autograd.graph import saved_tensors_hooks
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from gradschool import graphs
from gradschool.graphs import capture, names
from gradschool.graphs.capture import take_snapshot, walk
from gradschool.graphs.names import names_in, names_in_frame
from gradschool.graphs.values import summarise


def leaf(*shape):
    return torch.full(shape or (3,), 0.5, requires_grad=True)


def node_named(snapshot, name):
    (node,) = [node for node in snapshot.nodes if node.name == name]
    return node


def versions(node):
    return [(saved.state, saved.saved_version, saved.current_version) for saved in node.saved]


class KeepsBoth(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x * 2
        ctx.save_for_backward(x, None, y)
        ctx.variable = x + 1  # named like the attribute of an AccumulateGrad
        return y

    @staticmethod
    def backward(ctx, grad):
        _ = ctx.saved_tensors
        return grad * 2


class KeepsNothing(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x + 1

    @staticmethod
    def backward(ctx, grad):
        return grad


@pytest.mark.parametrize("module", [graphs, capture, names])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed


def test_edges_are_next_functions():
    first, second = (leaf(2, 3) * leaf()).unbind()
    loss = (first * first + second).sum()
    snapshot, live = take_snapshot([loss]), walk([loss])
    assert [node.name for node in snapshot.nodes] == [type(node).__name__ for node in live]
    for edge in snapshot.edges:
        assert edge.producer < edge.consumer
        expected = (live[edge.producer], edge.output_nr)
        assert live[edge.consumer].next_functions[edge.input_nr] == expected
    assert len(snapshot.edges) == 8


def test_saved_version_of_an_input_and_of_a_result():
    h = leaf() * 1
    h.add_(1)
    y = h.sin().exp_()
    before = take_snapshot([y])
    assert versions(node_named(before, "SinBackward0")) == [("ok", 1, 1)]
    assert versions(node_named(before, "ExpBackward0")) == [("ok", 1, 1)]
    h[:1].add_(1)
    y.add_(1).add_(1)
    after = take_snapshot([y])
    assert versions(node_named(after, "SinBackward0")) == [("stale", 1, 2)]
    assert versions(node_named(after, "ExpBackward0")) == [("stale", 1, 3)]


@pytest.mark.parametrize("change", ["input", "result", "nothing"])
@pytest.mark.parametrize(
    "operation",
    [
        torch.sin,
        torch.relu,
        torch.neg,
        KeepsBoth.apply,
        lambda h: h * h,
        lambda h: h.norm(dim=0, keepdim=True),
        lambda h: h.softmax(0),
        lambda h: h.sort().values,
        lambda h: h[torch.tensor([0, 0])],
        lambda h: nn.functional.layer_norm(h, (3,)),
    ],
)
def test_stale_exactly_when_backward_raises(operation, change):
    h = leaf() * 1
    y = operation(h)
    if change != "nothing":
        (h if change == "input" else y).add_(1)
    stale = any(node.stale for node in take_snapshot([y]).nodes)
    if stale:
        with pytest.raises(RuntimeError, match="inplace"):
            y.sum().backward()
    else:
        y.sum().backward()


@pytest.mark.parametrize(
    ("operation", "freed"),
    [
        (torch.sin, True),
        (torch.neg, False),
        (KeepsBoth.apply, True),
        (KeepsNothing.apply, False),
        (lambda x: x[torch.tensor([0])], True),
    ],
)
def test_freed_exactly_when_a_second_backward_raises(operation, freed):
    loss = operation(leaf()).sum()
    assert not any(node.freed for node in take_snapshot([loss]).nodes)
    loss.backward()
    assert any(node.freed for node in take_snapshot([loss]).nodes) == freed
    if freed:
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()
    else:
        loss.backward()


def test_the_stale_one_of_several_saved_tensors_is_found():
    class KeepsAll(torch.autograd.Function):
        forward = staticmethod(lambda ctx, *xs: ctx.save_for_backward(*xs) or xs[0] + 1)

    inputs = [(leaf(2) * 1).add_(1), leaf() * 1, leaf() * 1, leaf() * 1]
    y = KeepsAll.apply(*inputs)
    inputs[2].add_(1)
    assert versions(node_named(take_snapshot([y]), "KeepsAllBackward")) == [
        ("ok", 1, 1),
        ("ok", 0, 0),
        ("stale", 0, 1),
        ("ok", 0, 0),
    ]


def test_a_node_that_hides_its_saved_tensors_says_so():
    h = leaf() * 1
    h[:2].mul_(leaf(2))
    assert node_named(take_snapshot([h]), "CopySlices").kind == "opaque"


def test_custom_function_slots_and_attributes():
    x = leaf()
    y = KeepsBoth.apply(x)
    y.mul_(2)
    snapshot = take_snapshot([y], [("x", x), ("y", y)])
    node = node_named(snapshot, "KeepsBothBackward")
    assert (node.kind, node.leaf) == ("custom", None)
    assert [(s.slot, s.state, snapshot.tensors[s.tensor].name) for s in node.saved] == [
        ("saved_tensors[0]", "ok", "x"),
        ("saved_tensors[2]", "stale", "y"),
        ("ctx.variable", "attribute", None),
    ]


def test_saved_tensors_that_clear_on_access_survive():
    class Clearing(KeepsBoth):
        clear_saved_tensors_on_access = True

    x = leaf()
    y = Clearing.apply(x)
    take_snapshot([y])
    y.sum().backward()
    assert x.grad.tolist() == [2, 2, 2]


def test_gradients_of_leaves_and_retained_tensors():
    w, unused = leaf(2), leaf(2)
    kept, plain = w * 2, w * 3
    kept.retain_grad()
    loss = (kept + plain).sum()
    loss.backward()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        snapshot = take_snapshot([loss], names_in(locals()))
    grads = {tensor.name: tensor.grad and tensor.grad.text for tensor in snapshot.tensors}
    assert grads == {"loss": None, "w": "[5, 5]", "kept": "[1, 1]", "plain": None}
    assert [tensor.name for tensor in snapshot.leaves] == ["w"]


def test_bytes_count_whole_storages_once():
    w = leaf(100)
    h = w.exp()
    loss = (h[:2] * h[2:4] + w[:2].sin()).sum()
    snapshot = take_snapshot([loss])
    assert (snapshot.saved_bytes, snapshot.activation_bytes) == (800, 400)


def test_views_and_aliases_share_a_storage():
    h = leaf() * 2
    view, alias, copy = h[1:], h.detach(), h.clone()
    snapshot = take_snapshot([view, copy], names_in(locals()))
    by_name = {tensor.name: tensor for tensor in snapshot.tensors if tensor.name}
    assert by_name["view"].base == by_name["h"].id
    assert by_name["alias"].base is None
    assert by_name["view"].storages == by_name["alias"].storages != by_name["copy"].storages


def test_no_hook_mode_or_recomputation_runs():
    calls = []

    class Spy(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            calls.append(func)
            return func(*args, **(kwargs or {}))

    def block(x):
        calls.append("block")
        return x.sin().exp()

    with saved_tensors_hooks(lambda t: t.detach(), lambda t: calls.append("unpack") or t):
        hooked = KeepsBoth.apply(leaf().exp())
    loss = checkpoint(block, hooked, use_reentrant=False).sum()
    with Spy():
        calls.clear()
        snapshot = take_snapshot([loss])
        assert calls == []
    states = {saved.state for node in snapshot.nodes for saved in node.saved}
    assert states == {"packed", "attribute"}


def test_nothing_is_kept_alive_without_the_collector():
    gc.disable()
    try:
        h = leaf().exp()
        loss = h.sin().sum()
        alive = weakref.ref(h)
        snapshot = take_snapshot([loss], names_in_frame(sys._getframe()))
        del h, loss
        assert alive() is None
    finally:
        gc.enable()
    assert pickle.loads(pickle.dumps(snapshot)) == snapshot


def test_the_callers_own_locals_dict_is_left_whole():
    x = leaf()
    mine = locals()
    names_in_frame(sys._getframe())
    assert mine["x"] is x


def test_names_through_modules_containers_and_objects():
    model = nn.Sequential(nn.BatchNorm1d(1, track_running_stats=False))
    a, b, c, d, e, hidden = (leaf() for _ in range(6))
    loop = [b]
    loop.append(loop)
    scope = {
        "params": list(model.parameters()),
        "model": model,
        "loop": loop,
        "a": a,
        "again": a,
        "also": [a],
        "batch": {"x": c},
        "pair": namedtuple("Pair", "left")(d),
        "config": types.SimpleNamespace(scale=e),
        **dict.fromkeys(["_", "__", "_3"], hidden),
        **dict.fromkeys(["Out", "_oh"], {3: hidden}),  # noqa: RUF024
    }
    assert {name for name, _ in names_in(scope)} == {
        *("model.0.weight", "model.0.bias", "loop[0]", "a", "again"),
        *("batch['x']", "pair.left", "config.scale"),
    }


def test_a_local_shadows_a_global_and_proxies_stay_asleep():
    class Proxy:
        def __getattribute__(self, name):
            pytest.fail(f"read {name}")

    local, shadowed = leaf(), leaf()
    found = names_in({"x": local, "proxy": Proxy()}, {"x": shadowed})
    assert [(name, tensor is local) for name, tensor in found] == [("x", True)]


@pytest.mark.parametrize(
    ("numbers", "text", "finite"),
    [
        ([-0.0, 1.5], "[0, 1.5]", True),
        ([float("nan")], "[nan]", False),
        ([2.0] * 9, "all 2", True),
        ([3e30, 4e30, 0, 0, 0], "norm 5e+30", True),
        ([3e-30, 4e-30, 0, 0, 0], "norm 5e-30", True),
        ([3j, 4, 0, 0, 0], "norm 5", True),
        ([float("nan"), float("inf"), 0, 0, 0], "1 nan, 1 inf of 5", False),
        ([], "empty", True),
    ],
)
def test_values_in_brief(numbers, text, finite):
    values = summarise(torch.tensor(numbers))
    assert (values.text, values.finite) == (text, finite)
