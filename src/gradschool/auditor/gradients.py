"""Whether backward is the derivative of forward: `wrong-gradient`."""

from collections.abc import Sequence
from contextlib import suppress

import torch

from gradschool.auditor import wording
from gradschool.auditor.causes import diagnose
from gradschool.auditor.comparison import SINGLE, Mismatch, Probe, confirmed
from gradschool.auditor.domains import jittered
from gradschool.auditor.edges import Edge
from gradschool.auditor.fields import Forward
from gradschool.auditor.numerics import Point, all_finite, element_of, peak, widened
from gradschool.auditor.report import AuditFinding
from gradschool.auditor.saves import difference
from gradschool.auditor.subject import Raised, Subject, upstream_for

_MOST_SLOTS = 24


def find_wrong_at_example(subject: Subject, probe: Probe) -> AuditFinding | None:
    slots = subject.wanted[:_MOST_SLOTS]
    if len(slots) < len(subject.wanted):
        subject.note(f"Only the gradients of the first {_MOST_SLOTS} tensors were compared.")
    found = [m for slot in slots if (m := _mismatch(subject, probe, slot))]
    if found:
        return _finding(subject, found, "At the example")
    # The example may sit on kinks, as zeros do for relu.
    if unsure := [slot for slot in slots if slot not in probe.confirmed]:
        with suppress(Raised):
            nearby = Probe(probe.field, jittered(probe.point, probe.field.domains, 0.05, seed=1))
            if found := [m for slot in unsure if (m := _mismatch(subject, nearby, slot))]:
                return _finding(subject, found, "Close to the example")
            probe.confirmed |= nearby.confirmed
    _note_limits(subject, probe, slots)
    return _wrong_in_own_dtype(subject, probe)


def _mismatch(subject: Subject, probe: Probe, slot: int, thorough: bool = True) -> Mismatch | None:
    found = probe.mismatch(slot, thorough)
    # At a seam such as relu(x) - relu(-x), torch's own choice of subgradients is nobody's fault.
    return found and confirmed(found, blame_isolated=bool(subject.functions))


def _note_limits(subject: Subject, probe: Probe, slots: Sequence[int]) -> None:
    unsure = [s for s in slots if s not in probe.confirmed and probe.point[s].numel()]
    if unsure:
        subject.note(
            f"The gradient of {wording.listed(subject.slots[s].name for s in unsure)} could not be "
            "compared: near the example, forward is too rough or imprecise, or it raises."
        )
    if probe.field.eps >= SINGLE:
        half = probe.field.eps > SINGLE
        subject.note(
            f"Forward gives no more than {'half' if half else 'single'} precision, so an error "
            f"of less than about {'50' if half else '1'}% could go unseen."
        )
    for slot in slots:
        if probe.field.domains[slot].symmetric:
            name = subject.slots[slot].name
            subject.note(f"`{name}` is symmetric, so only symmetric changes to it were tested.")


def _wrong_in_own_dtype(subject: Subject, probe: Probe) -> AuditFinding | None:
    """The float64 run says nothing of a separate code path for the example's own dtype."""
    own = subject.run().gradients()
    for slot, wide in probe.gradients.items():
        gap = peak(widened(own[slot]) - wide)
        if own[slot].dtype != wide.dtype and gap > 0.02 * probe.scale(slot):
            native = Probe(Forward(subject, subject.example), subject.example)
            if found := _mismatch(subject, native, slot):
                where = f"In {wording.dtype_name(own[slot])}, though not in higher precision"
                return _finding(subject, [found], where)
    return None


def in_precision_of(probe: Probe, point: Point) -> Point:
    return tuple(value.to(like.dtype) for value, like in zip(point, probe.point, strict=True))


def find_wrong_at_edges(
    subject: Subject, probe: Probe, edges: Sequence[Edge]
) -> AuditFinding | None:
    for edge in edges:
        if edge.kind != "region" and (edge.kind != "exact" or subject.is_large):
            continue
        with suppress(Raised):
            there = Probe(probe.field, in_precision_of(probe, edge.point), reference=probe)
            if not all_finite(there.outputs):
                continue
            # A zero in one input often spoils the gradient of another.
            for slot in dict.fromkeys([edge.slot, *subject.wanted[:3]]):
                if found := _mismatch(subject, there, slot, thorough=False):
                    return _finding(subject, [found], f"With {edge.label}")
    return None


def _finding(subject: Subject, found: Sequence[Mismatch], where: str) -> AuditFinding:
    first = found[0]
    value = first.probe.point[first.slot]
    index = element_of(first.coordinate, value)
    at = wording.element_and_value(subject.slots[first.slot].name, value, index)
    part = ("the real part of ", "the imaginary part of ")[
        first.coordinate % 2
    ] * value.is_complex()
    came, expected = wording.contrast(first.came, first.expected)
    cause, fix = diagnose(subject, first)
    sentences = [
        f"{where}, backward gives {came} for {part}{at}, but finite differences of forward give "
        f"{expected}{_upstream_clause(first, index)}.",
        cause,
    ]
    if others := [subject.slots[other.slot].name for other in found[1:]]:
        if f"`{others[0]}`: the two are swapped" in cause:
            others = others[1:]
        if others:
            sentences.append(f"The gradient is also wrong for {wording.listed(others)}.")
    return AuditFinding("wrong-gradient", " ".join(filter(None, sentences)), fix)


def _upstream_clause(found: Mismatch, index: int) -> str:
    upstream = found.probe.upstream
    if len(upstream) == 1 and upstream[0].numel() == 1:
        return f" (upstream gradient {wording.number(upstream[0].item())})"
    if len(upstream) == 1 and upstream[0].shape == found.probe.point[found.slot].shape:
        there = wording.number(wording.entry(upstream[0], index))
        return f" (random upstream gradient, {there} there)"
    return " (random upstream gradient)"


def find_wrong_for_subset(subject: Subject) -> AuditFinding | None:
    """An input's gradient must not depend on which of the others need one."""
    passed = [slot for slot in subject.wanted if not subject.slots[slot].held][:6]
    if len(passed) < 2:
        return None
    usual = subject.run()
    upstream = upstream_for(usual.outputs)
    expected = usual.gradients(upstream)
    fix = (
        "Guard each gradient with its own `ctx.needs_input_grad[i]`, where `i` is the input's "
        "position in forward. Start each as None, and save what each one needs."
    )
    for slot in passed:
        when = f"When only `{subject.slots[slot].name}` requires grad"
        try:
            change = difference(subject, expected, subject.run(wanted=[slot]).gradients(upstream))
        except Raised as raised:
            if raised.stage == "forward":
                continue
            change = f"backward raises {wording.quoted(raised.error)}"
        if change:
            message = f"{when}, {change}. It is right when all the inputs do."
            return AuditFinding("wrong-gradient", message, fix)
    return None


def find_wrong_for_unused_output(subject: Subject) -> AuditFinding | None:
    """An output that the loss does not use must count as one with a gradient of zero."""
    upstream = upstream_for(subject.run().outputs)
    for k in range(min(len(upstream), 6) if len(upstream) > 1 else 0):
        zeros = [grad if i == k else torch.zeros_like(grad) for i, grad in enumerate(upstream)]
        alone = [grad if i == k else None for i, grad in enumerate(upstream)]
        try:
            expected = subject.run().gradients(zeros)
        except Raised:
            continue
        try:
            came = subject.run().gradients(alone)
            change = difference(subject, expected, came) if all_finite([*expected.values()]) else ""
        except Raised as raised:
            change = f"backward raises {wording.quoted(raised.error)}"
        if change:
            message = (
                f"When only output {(subject.live or [])[k]} is used, {change}. After "
                "`ctx.set_materialize_grads(False)`, the gradient of an unused output is None."
            )
            fix = "Test each upstream gradient for None and skip just its term, or drop that call."
            return AuditFinding("wrong-gradient", message, fix)
    return None
