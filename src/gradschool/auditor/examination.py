"""Run the checks in order, causes before consequences."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, get_args

from torch import Tensor, nn
from torch.autograd import Function

from gradschool.auditor import gradients, saves, wording
from gradschool.auditor.calls import Call
from gradschool.auditor.crashes import backward_crash
from gradschool.auditor.edges import edges_of
from gradschool.auditor.fields import finest_probe
from gradschool.auditor.isolation import isolated
from gradschool.auditor.layouts import find_layout_fault
from gradschool.auditor.leaks import find_leak
from gradschool.auditor.mutation import find_writes
from gradschool.auditor.nonfinite import find_nonfinite
from gradschool.auditor.preparation import prepare
from gradschool.auditor.report import AuditFinding, AuditReport, Kind
from gradschool.auditor.second_order import find_wrong_second_order
from gradschool.auditor.subject import Raised, Subject

T = TypeVar("T")


def audit(fn: Callable[..., Any], /, *inputs: Any, **kwargs: Any) -> AuditReport:
    """Test a custom Function for eight kinds of fault, at an example and at edge values.

    `fn` is a `torch.autograd.Function` class, a module or any callable, and `inputs` and `kwargs`
    are example arguments for it. Gradients are tested for the tensors that require grad, or, if
    none does, for every floating-point one. `fn` is called a few hundred times, on copies: your
    tensors, their `.grad` and the random generators are left as they were.

    Raises TypeError if `fn` cannot be called, and ValueError if its forward fails on the example
    or there is no gradient to test. An error in backward is a finding.

    >>> import torch
    >>> class Square(torch.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         ctx.save_for_backward(x)
    ...         return x * x
    ...
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         return grad * ctx.saved_tensors[0]
    >>> report = audit(Square, torch.tensor([1.0, -2.0, 3.0]))
    >>> report.ok, report.findings[0].kind
    (False, 'wrong-gradient')
    >>> report.findings[0].fix
    'Find the lost or extra factor: the gradient of `x` must be multiplied by 2.'
    """
    fn = _checked(fn)
    with isolated():
        subject = Subject(_private(fn), inputs, kwargs)
        for slot in subject.slots:
            if slot.source.is_meta:
                raise ValueError(f"`{slot.name}` is on the meta device, so it has no values.")
        with subject.opened():
            try:
                calls = prepare(subject)
            except Raised as raised:
                raise ValueError(
                    f"{subject.name} cannot be audited: on the example, its forward raises "
                    f"{wording.quoted(raised.error)}."
                ) from raised.error
            record = _examine(subject, calls) if subject.live else _Record()
    order = get_args(Kind)
    findings = sorted(record.findings.values(), key=lambda finding: order.index(finding.kind))
    return AuditReport(subject.name, findings, subject.notes)


def _checked(fn: Any) -> Callable[..., Any]:
    if isinstance(fn, Function):
        return type(fn)
    if isinstance(fn, type) and issubclass(fn, nn.Module):
        raise TypeError(f"audit takes a module, not its class: pass {fn.__name__}(...).")
    if not callable(fn):
        hint = " Pass the function itself, then its inputs." * isinstance(fn, Tensor)
        raise TypeError(f"audit takes a Function or a callable, not a {type(fn).__name__}.{hint}")
    return fn


def _private(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of a module, whose counters and caches are then ours to disturb."""
    if isinstance(fn, nn.Module):
        with suppress(Exception):  # then its tensors are borrowed, as a closure's are
            return copy.deepcopy(fn)
    return fn


@dataclass
class _Record:
    """The first finding of each kind, and which later checks would only repeat them."""

    findings: dict[str, AuditFinding] = field(default_factory=dict)
    spoiled: set[str] = field(default_factory=set)
    excused: frozenset[str] = frozenset()

    def add(self, finding: AuditFinding | None) -> bool:
        if finding:
            self.findings.setdefault(finding.kind, finding)
        return finding is not None


def _examine(subject: Subject, calls: list[Call]) -> _Record:
    record = _Record()
    crash = _crash(subject)
    if subject.functions and (leak := find_leak(subject)):
        record.add(leak.finding)
        record.excused = leak.places
    for part in _parts(calls):
        _check_memory(part, record)
    _check_memory(subject, record)
    if "values" in record.spoiled:
        subject.note("Gradients were not compared, since the write can spoil them. Audit again.")
    elif crash:
        record.add(crash)
        subject.note("Little else can be tested until backward runs.")
    elif not subject.repeatable:
        subject.note(
            "Gradients were not compared: forward gives different results for the same inputs, "
            "even with the generators of torch, NumPy and `random` reset."
        )
    else:
        _attempt(subject, "Gradients", lambda: _check_values(subject, record))
    return record


def _crash(subject: Subject) -> AuditFinding | None:
    try:
        subject.run().gradients()
    except Raised as raised:
        if "use_reentrant" in str(raised.error):
            raise ValueError(
                f"{subject.name} cannot be audited: reentrant checkpointing does not work with "
                "`autograd.grad`. Pass `use_reentrant=False`."
            ) from raised.error
        return backward_crash(subject, raised.error)
    return None


def _parts(calls: list[Call]) -> Iterator[Subject]:
    """The Functions inside a callable, alone: their arguments cannot be reached from outside."""
    for call in calls:
        part = Subject(call.function, call.args, call.kwargs, call.buffers)
        with part.opened():
            try:
                prepare(part)
            except (Raised, ValueError):
                continue
            if part.live:
                yield part


def _check_memory(subject: Subject, record: _Record) -> None:
    for write in find_writes(subject):
        record.add(write.finding)
        record.spoiled |= {"values", "saves"} if write.spoils_gradient else {"repeats"}
    if subject.function and "saves" not in record.spoiled:
        find = partial(saves.find_unchecked_save, subject, record.excused)
        if save := _attempt(subject, "Saved tensors", find):
            record.add(save.finding)
            record.spoiled |= {"second order"} if save.cuts_history else set()
            record.spoiled |= {"sharing"} if save.is_shared else set()


def _check_values(subject: Subject, record: _Record) -> None:
    probe = finest_probe(subject)
    # An unsteady backward makes every other comparison meaningless, so it goes first.
    if saves.difference(subject, subject.run().gradients(), subject.run().gradients()):
        record.add(saves.unsteady_backward(subject))
        return
    if record.add(gradients.find_wrong_at_example(subject, probe)):
        subject.note("Layouts, edge values and second derivatives wait for a right gradient.")
        return
    edges = edges_of(subject, probe)
    wrong = record.add(
        gradients.find_wrong_for_subset(subject)
        or gradients.find_wrong_for_unused_output(subject)
        or (None if "sharing" in record.spoiled else saves.find_shared_state(subject))
        or saves.find_spent_state(subject)
    )
    record.add(find_layout_fault(subject, writes="repeats" in record.spoiled))
    # A division that gives NaN at zero is often imprecise close to it.
    if not record.add(find_nonfinite(subject, probe, edges)):
        wrong = wrong or record.add(gradients.find_wrong_at_edges(subject, probe, edges))
    if wrong or record.spoiled & {"second order", "repeats"}:
        subject.note("Second derivatives were not tested, since the fault above can spoil them.")
    else:
        record.add(find_wrong_second_order(subject, probe))


def _attempt(subject: Subject, what: str, check: Callable[[], T]) -> T | None:
    """Run a check that counts on a call working as it did before."""
    try:
        return check()
    except Raised as raised:
        subject.note(
            f"{what} were not fully tested: {raised.stage} raised {wording.quoted(raised.error)}."
        )
        return None
