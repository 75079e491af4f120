"""What backward remembers of forward: `unchecked-save`, and state that calls share."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from gradschool.auditor import wording
from gradschool.auditor.arguments import is_inexact
from gradschool.auditor.numerics import changed_at, differs_at, random_like, sizes, typical
from gradschool.auditor.report import AuditFinding
from gradschool.auditor.storage import overlaps, places_on, shared_places
from gradschool.auditor.subject import Gradients, Raised, Subject, Trial

_MOST_TENSORS = 12


@dataclass(frozen=True)
class UncheckedSave:
    finding: AuditFinding
    cuts_history: bool
    """What is kept has no history, which is enough to spoil the second derivative."""
    is_shared: bool
    """It is kept outside `ctx`, which is enough to mix two calls up."""


def find_unchecked_save(subject: Subject, excused: frozenset[str]) -> UncheckedSave | None:
    """Change each input, then each output, between the passes: backward must raise or not care."""
    first = subject.run()
    targets = [
        (index, f"its input `{slot.name}`")
        for index, slot in enumerate(subject.slots)
        if not slot.held  # writing to one would raise its version counter for the caller
    ][:_MOST_TENSORS]
    targets += [(len(subject.slots) + i, "its output") for i in range(len(first.results))][:4]
    culprits: dict[str, tuple[str, bool]] = {}
    story = ""
    for index, what in targets:
        for places, change in _silent_changes(subject, index):
            if places and places.keys() <= excused | culprits.keys():
                break
            culprits |= {
                place: (what, cut) for place, cut in places.items() if place not in excused
            }
            if not story:
                where = f" in {wording.listed(culprits)}" if culprits else ""
                story = (
                    f"{subject.name} keeps {what}{where}, where autograd cannot check its version. "
                    f"When that tensor was changed in place before backward, nothing raised, and "
                    f"{change}."
                )
                named = set(culprits)
            break
    if not story:
        return None
    if others := [place for place in culprits if place not in named]:
        story += f" The same goes for {wording.listed(others)}."
    is_shared = any(not place.startswith("ctx.") for place in culprits)
    if is_shared:
        story += " All calls share that place, so the next forward overwrites it too."
    fix = (
        "Pass the tensor itself to `ctx.save_for_backward` and read it from `ctx.saved_tensors`, "
        "which raises if it has changed. Make any `.detach()` or `.numpy()` of it in backward."
    )
    cuts = is_shared or any(cut for _, cut in culprits.values())
    return UncheckedSave(AuditFinding("unchecked-save", story, fix), cuts, is_shared)


def _silent_changes(subject: Subject, index: int) -> Iterator[tuple[dict[str, bool], str]]:
    """For each edit that alters the gradient: the places that alias the tensor, and the effect."""
    for attempt in range(2):
        with suppress(Raised):
            # A forward that cannot be repeated has to be compared with its own first backward.
            trial = subject.run()
            usual = trial.gradients()
            if subject.repeatable:
                trial = subject.run()
            elif difference(subject, usual, trial.gradients()):
                return
            tensor = [*trial.passed, *trial.results][index]
            places = _aliases(subject, trial, tensor)
            try:
                # `detach` shares the version counter, so this is a write that autograd can see.
                tensor.detach().copy_(_edited(tensor.detach(), gently=attempt == 1))
            except RuntimeError:  # an expanded output cannot be written to
                return
            if change := difference(subject, usual, trial.gradients()):
                yield places, change


def _edited(tensor: Tensor, gently: bool) -> Tensor:
    """Other values that are likely to be valid: indices stay in range."""
    if tensor.dtype == torch.bool:
        return ~tensor
    if not is_inexact(tensor):
        rolled = tensor.reshape(-1).roll(1).reshape(tensor.shape)
        return torch.zeros_like(tensor) if gently else rolled
    if gently:
        return tensor + 0.3 * sizes(tensor) * random_like(tensor, seed=11)
    return -3 * tensor + typical(tensor) * random_like(tensor, seed=12)


def _aliases(subject: Subject, trial: Trial, tensor: Tensor) -> dict[str, bool]:
    """Each place that shares memory with `tensor`, and whether it has lost the history."""
    places = [places_on(ctx) for ctx in subject.contexts(trial)]
    places += [shared_places(function) for function in subject.functions]
    return {
        place: tensor.requires_grad and kept is not tensor
        for group in places
        for place, kept in group.items()
        if overlaps(kept, tensor)
    }


def difference(subject: Subject, before: Gradients, after: Gradients) -> str:
    """How two gradients differ, as a clause. Empty if they agree."""
    for slot in before.keys() & after.keys():
        index = differs_at(before[slot], after[slot])
        if index is not None:
            old, new = (wording.entry(grads[slot], index) for grads in (before, after))
            was, now = wording.contrast(old, new)
            name = wording.element(subject.slots[slot].name, before[slot], index)
            return f"the gradient of `{name}` came out as {now} in place of {was}"
    return ""


def find_shared_state(subject: Subject) -> AuditFinding | None:
    """Run another forward between the passes, as any model that uses a layer twice does."""
    usual = subject.run().gradients()
    other = tuple(
        value if slot.held or not is_inexact(value) else _edited(value, gently=True)
        for slot, value in zip(subject.slots, subject.example, strict=True)
    )
    for stretch in (0.75, 1.0):
        with suppress(Raised):
            trial = subject.run()
            before = _shared_values(subject)
            later = subject.run(other, stretch=stretch, seed=1)
            places = [key for key, now in _shared_values(subject).items() if before.get(key) != now]
            if change := difference(subject, usual, trial.gradients()):
                where = wording.listed(places) if places else "a class attribute or a global"
                message = (
                    f"When {subject.name} was called a second time before the first call's "
                    f"backward, {change}. The calls share state in {where}, so backward reads "
                    "what the latest forward left."
                )
                fix = (
                    "Keep each call's state on its own `ctx`: tensors with "
                    "`ctx.save_for_backward`, other values as attributes. Reuse no buffer."
                )
                return AuditFinding("wrong-gradient", message, fix)
            return _reused_result(subject, trial, later)
    return None


def _shared_values(subject: Subject) -> dict[str, object]:
    found: dict[str, object] = {}
    for function in subject.functions:
        found |= {key: str(kept) for key, kept in shared_places(function).items()}
        numbers = {key: value for key, value in vars(function).items() if type(value) is float}
        found |= {f"{function.__name__}.{key}": value for key, value in numbers.items()}
    return found


def _reused_result(subject: Subject, first: Trial, later: Trial) -> AuditFinding | None:
    returned = first.pull([random_like(out, seed=13) for out in first.outputs])
    copies = first.settled(returned)
    later.gradients()
    for slot, grad in first.settled(returned).items():
        if changed_at(copies[slot], grad) is not None:
            message = (
                f"The gradient that {subject.name} returned for `{subject.slots[slot].name}` "
                "changed when another call ran its backward: both return the same buffer."
            )
            return AuditFinding(
                "wrong-gradient", message, "Return a new tensor from each backward."
            )
    return None


def find_spent_state(subject: Subject) -> AuditFinding | None:
    """Run backward twice on one graph, as `retain_graph=True` allows."""
    trial = subject.run()
    before = _context_values(subject, trial)
    first = trial.gradients()
    after = _context_values(subject, trial)
    try:
        change = difference(subject, first, trial.gradients())
    except Raised as raised:
        subject.note(
            f"A second backward on a retained graph raises {wording.quoted(raised.error)}."
        )
        return None
    if not change:
        return None
    places = [key for key, old in before.items() if _has_changed(old, after.get(key))]
    where = wording.listed(places) if places else "something that it reads"
    message = (
        f"On a second backward with `retain_graph=True`, {change}. The backward of {subject.name} "
        f"changes {where}, so it is right only the first time."
    )
    fix = "Treat what forward kept as read-only in backward: compute into new tensors."
    return AuditFinding("wrong-gradient", message, fix)


def _context_values(subject: Subject, trial: Trial) -> dict[str, object]:
    found: dict[str, object] = {}
    for ctx in subject.contexts(trial):
        found |= {f"ctx.{k}": v for k, v in vars(ctx).items() if isinstance(v, int | float)}
        found |= {f"ctx.{k}": len(v) for k, v in vars(ctx).items() if isinstance(v, list)}
        for place, kept in places_on(ctx).items():
            found[place] = kept.detach().clone() if isinstance(kept, Tensor) else kept.tobytes()
    return found


def _has_changed(old: object, new: object) -> bool:
    if isinstance(old, Tensor):
        return not isinstance(new, Tensor) or changed_at(old.to_dense(), new.to_dense()) is not None
    return isinstance(new, Tensor) or old != new


def unsteady_backward(subject: Subject) -> AuditFinding:
    """The finding for a gradient that changes from one identical call to the next."""
    message = (
        f"{subject.name} gives different gradients for the same inputs, outputs and upstream "
        "gradient. Backward reads memory that was never filled, or state left by earlier calls."
    )
    fix = "Start sums from `torch.zeros`, not `torch.empty`, and keep no state outside `ctx`."
    return AuditFinding("wrong-gradient", message, fix)
