"""`graph-cut`: the loss depends on a leaf, but its gradient never gets there.

Every `detach`, `no_grad` and `.item()` is a cut, and nearly all are meant. One is reported only
with evidence that the program wanted the gradient: torch raised, an update found no gradient from
start to finish, or a term was added to the loss that can change no gradient at all.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, get_args
from weakref import WeakKeyDictionary

from torch import Tensor
from torch.optim import Optimizer

from gradschool.explainer import source
from gradschool.explainer.graph import Graph
from gradschool.explainer.ledger import Ledger, parameters_of
from gradschool.explainer.naming import in_eval_alone, leaf_list, leaf_name, tensor_name
from gradschool.explainer.pictures import Scene
from gradschool.explainer.records import Cut, Draft, How, Leaf
from gradschool.explainer.sites import Site, Spot

_ORDER: tuple[How, ...] = get_args(How)
_ACCIDENTS = _ORDER[: _ORDER.index("data")]
_HELD_STILL = re.compile(r"(?<![a-z])(teacher|target|frozen|fixed|ema|ref|reference)(?![a-z])")

_STORIES: dict[How, tuple[str, str]] = {
    "rebound": (
        "With gradients off, this made a new tensor that does not require grad, in place of the leaf",
        "Update the leaf in place, as in `w -= lr * w.grad`, still under `no_grad`.",
    ),
    "copy": (
        "{what} copied the numbers out of tensors and left their history behind",
        "Join tensors with `torch.stack` or `torch.cat`, and convert them with `.to()`.",
    ),
    "number": (
        "{what} turned a tensor into plain numbers, which have no history",
        "Keep it a tensor, and compute with torch's functions in place of `math` or NumPy.",
    ),
    "rewrap": (
        "{what} started a new leaf from a computed tensor, and a leaf has no history",
        "Use the computed tensor itself (`torch.func.functional_call` runs a module with it).",
    ),
    "returns-none": (
        "This backward returns None for an input that needs a gradient",
        "Return one gradient for each argument of `forward`, in the same order.",
    ),
    "function": (
        "{what} used a tensor that was not among its arguments, and autograd records nothing inside",
        "Pass the tensor as an argument. For `checkpoint`, use `use_reentrant=False`.",
    ),
    "flat": (
        "{what} is a step function, whose gradient is zero everywhere",
        "Use a smooth version, or a straight-through estimator: `x + (hard - x).detach()`.",
    ),
    "discrete": (
        "{what} is not differentiable, so its result has no history",
        "Use a differentiable form: the logits, `softmax`, `sigmoid`, or `rsample` for a sample.",
    ),
    "data": ("{what} gave the numbers without their history", "Remove `.data`."),
    "detach": (
        "{what} gave the numbers without their history",
        "Remove the `detach`, and keep the computation in torch.",
    ),
    "no-create-graph": (
        "This computed a gradient without recording how, so the result is a constant",
        "Pass `create_graph=True`.",
    ),
    "no-grad": (
        "This turned recording off, so {what} left no history",
        "Compute that with gradients on. To freeze it on purpose, leave it out of the optimizer.",
    ),
    "frozen": (
        "This turned `requires_grad` off, and nothing that the loss depends on still has it",
        "Turn `requires_grad` back on for what should learn, before the forward pass.",
    ),
    "grad": (
        "This filled `.grad` without recording how, so `.grad` is a constant",
        "Use `torch.autograd.grad(..., create_graph=True)`.",
    ),
}


def _likeliest(cuts: Iterable[Cut]) -> Cut | None:
    return min(cuts, key=lambda cut: (_ORDER.index(cut.how), -cut.clock), default=None)


class Cuts:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.reached = 0
        """The cuts that some loss depended on."""
        self.live = 0
        """Those of them that had a say in some gradient."""
        self.inert: dict[Cut, Site] = {}
        self.last_none: tuple[Spot, int, Leaf | None, Site | None] | None = None
        """The latest `.grad` that came back None: where, and the cuts, leaf and birth behind it."""
        self.untrainable: dict[Site, Spot] = {}
        self.replaced: dict[Spot, int] = defaultdict(int)
        """The leaves of an optimizer that each line took out of their module."""
        self.orphans = False
        """A Parameter that no optimizer holds has received a gradient since then."""

        self._wiped: WeakKeyDictionary[Optimizer, tuple[Spot, int]] = WeakKeyDictionary()
        self._idle: dict[int, tuple[Spot, Spot]] = {}
        self._trained: set[int] = set()

    def _draft(
        self,
        cut: Cut,
        effect: str,
        witness: Spot,
        role: str,
        error: BaseException | None = None,
        scene: Scene | None = None,
    ) -> Draft:
        story, fix = _STORIES[cut.how]
        what = source.quote(source.expression(cut.site.spot)) or f"`{cut.what}`"
        if cut.how == "no-grad":
            what = cut.what
        message = f"{story.format(what=what)}. {effect}"
        related = [witness.related(role)]
        draft = self.ledger.draft(
            "graph-cut", cut.spot, message, fix, related, error=error, scene=scene
        )
        draft.picture = draft.picture or cut.picture
        return draft

    # During the run

    def after_pass(self, graph: Graph) -> None:
        ledger, site = self.ledger, graph.run.site
        cuts = inert = 0
        for top in graph.tops:
            cuts, inert = cuts | top.cuts, inert | top.inert
        for root in graph.roots:
            if isinstance(root, Tensor) and root.grad_fn is None:
                cuts |= ledger.lineage(root)[2]
        self.live |= cuts
        terms = [cut for cut in ledger.cuts_in(inert & ~self.live) if not cut.spent]
        if terms:
            # In `a - a.detach() + b.detach()` the constant terms are there to set the value.
            clocks = {op.clock for op in graph.ops.values()}
            if any(not clocks.isdisjoint(cut.near) for cut in terms):
                self.live |= inert
            for cut in terms:
                self.inert.setdefault(cut, site)
        for cut in ledger.cuts_in((cuts | inert) & ~self.reached):
            cut.reached = site
            if cut.how not in ("grad", "frozen") and (
                cut in terms or cut.sources & ~graph.run.leaves
            ):
                cut.picture = ledger.picture(_entry_scene(graph.roots, cut))
        self.reached |= cuts | inert
        if self.replaced:
            owned = ledger.optimized()
            strays = [leaf for leaf in ledger.leaves_in(graph.run.leaves) if leaf.is_parameter]
            self.orphans = any(not any(mask & leaf.bit for mask in owned) for leaf in strays)

    def suspect(self, leaf: Leaf) -> None:
        """Name a starved leaf now, since it may be gone when the verdict comes."""
        if leaf.name is None and any(
            cut.sources & leaf.bit for cut in self.ledger.cuts_in(self.reached)
        ):
            name = leaf_name(self.ledger, leaf)
            leaf.held_still = bool(_HELD_STILL.search(name)) or in_eval_alone(self.ledger, leaf)

    def on_zero_grad(self, optimizer: Optimizer, site: Site) -> None:
        if any(tensor.is_leaf and tensor.grad is not None for tensor in parameters_of(optimizer)):
            self._wiped[optimizer] = site.spot, self.ledger.completed

    def on_step(self, optimizer: Optimizer, parameters: Sequence[Tensor], site: Site) -> None:
        """An optimizer has stepped."""
        ledger = self.ledger
        if (key := id(optimizer)) not in self._trained:
            wiped, when = self._wiped.get(optimizer, (None, -1))
            grads = (t.grad for t in parameters if t.is_leaf and t.grad is not None)
            if any(grad.is_sparse or grad.any() for grad in grads):
                self._trained.add(key)
            elif wiped and when == ledger.completed:
                self._idle[key] = wiped, site.spot
        for tensor in parameters:
            if not tensor.requires_grad:
                note = ledger.notes.get(id(tensor))
                if (
                    note
                    and note.born
                    and not note.leaf
                    and type(tensor) is Tensor
                    and tensor.grad is None
                ):
                    self.untrainable.setdefault(note.born, site.spot)
            elif tensor.is_leaf and not (leaf := ledger.leaf(tensor)).fed:
                # A gradient may also come by hand, or from a pass on another thread.
                if tensor.grad is not None and (tensor.grad.is_sparse or tensor.grad.any()):
                    leaf.fed = leaf.nonzero = True
                elif ledger.last_pass:
                    leaf.wanted = site.spot
                    self.suspect(leaf)
            elif tensor.is_leaf and not leaf.nonzero:
                leaf.wanted = site.spot

    def on_none(self, tensor: Tensor, site: Site) -> None:
        """The program has read a `.grad` that is None."""
        note = self.ledger.notes.get(id(tensor))
        leaf = note.leaf if note and tensor.requires_grad else None
        self.last_none = (site.spot, note.cuts if note else 0, leaf, note.born if note else None)
        if leaf and not leaf.fed and self.ledger.last_pass:
            leaf.asked = site.spot
            self.suspect(leaf)

    # When torch raises

    def on_backward_error(self, graph: Graph, error: Exception) -> None:
        text, ledger, site = str(error), self.ledger, graph.run.site
        roots = [root for root in graph.roots if isinstance(root, Tensor)]
        behind = 0
        for root in roots:
            behind |= ledger.lineage(root)[2]
        inputs = [target for target in graph.inputs if isinstance(target, Tensor)]
        if "does not require grad and does not have" in text:
            dead = next((root for root in roots if not root.requires_grad), None)
            if dead is not None:
                self._no_graph(dead, ledger.mask_of(inputs), site, error)
        elif "not have been used in the graph" in text:
            parents = {parent for op in graph.ops.values() for parent in op.parents} | set(
                graph.tops
            )
            for target in inputs:
                op, sources, _ = ledger.lineage(target)
                if op not in parents and not (op is None and sources & graph.run.leaves):
                    self._unused_input(graph, target, behind, error)
                    break
        elif re.search("differentiated Tensors.* does not require grad", text):
            target = next(target for target in inputs if not target.requires_grad)
            note = ledger.note(target)
            self._never_required(note.born, note.cuts, site.spot, error)

    def _no_graph(self, root: Tensor, wanted: int, site: Site, error: Exception) -> None:
        ledger = self.ledger
        cuts = ledger.cuts_in(ledger.lineage(root)[2])
        for mask in ledger.optimized() if not wanted else ():
            wanted |= mask
        recent = ledger.last_pass.clock if ledger.last_pass else 0
        relevant = [cut for cut in cuts if cut.sources & wanted] or cuts
        cut = _likeliest([c for c in relevant if c.clock > recent] or relevant)
        name = source.receiver_name(site.spot) or "the loss"
        scene = Scene([root], output_mark="has no graph")
        if cut is not None:
            effect = (
                f"So {name} has no graph, and backward on {site.spot.seen_from(cut.spot)} raised."
            )
            self._draft(cut, effect, site.spot, "backward raised", error, scene)
            return
        if late := [
            leaf
            for leaf in ledger.leaves.values()
            if leaf.late and not leaf.fed and leaf.note() is not root
        ]:
            self._too_late(late[-1], site.spot, error)
            return
        notes = [ledger.notes.get(id(t)) for o in ledger.optimizers for t in parameters_of(o)]
        births = [note.born for note in notes if note and note.born] or _meant_to_learn(
            ledger, site
        )
        self._never_required(births[0] if births else None, 0, site.spot, error)

    def _never_required(
        self, born: Site | None, cuts: int, witness: Spot, error: BaseException | None
    ) -> None:
        cut = _likeliest(self.ledger.cuts_in(cuts))
        if cut is not None and (cut.how != "grad" or born is None):
            effect = (
                f"{witness.seen_from(cut.spot).capitalize()} then wants a gradient for the result."
            )
            self._draft(cut, effect, witness, "wants the gradient", error)
            return
        if born is None:
            spot = witness
            message = (
                "Nothing here requires grad, so autograd recorded no graph to go back through."
            )
        else:
            spot, name = born.spot, source.result_name(born.spot)
            message = (
                f"This made {f'`{name}`' if name else 'a tensor'} without `requires_grad`, so "
                f"autograd never tracked it. {witness.seen_from(spot).capitalize()} wants its gradient."
            )
        fix = "Give the tensors to learn `requires_grad=True` before the forward pass."
        self.ledger.draft(
            "graph-cut", spot, message, fix, [witness.related("wants the gradient")], error=error
        )

    def _too_late(self, leaf: Leaf, witness: Spot, error: BaseException) -> None:
        spot = leaf.late or witness
        message = (
            f"This made {leaf_name(self.ledger, leaf)} require grad after the forward pass had "
            "used it. Autograd decides what to record as each operation runs, so it recorded nothing."
        )
        fix = "Move this line before the forward pass."
        related = [witness.related("wants the gradient")]
        self.ledger.draft("graph-cut", spot, message, fix, related, error=error)

    def _unused_input(self, graph: Graph, target: Tensor, behind: int, error: Exception) -> None:
        ledger, asker = self.ledger, graph.run.site
        op, sources, _ = ledger.lineage(target)
        name = tensor_name(ledger, target)
        name = f"`{name}`" if name else "an input"
        through = any(top.sources & sources for top in graph.tops)
        cut = _likeliest(
            c for c in ledger.cuts_in(behind) if c.sources & sources and c.how != "grad"
        )
        if cut is not None and not (op and through):
            effect = f"So the output has no path back to {name}, which {asker.spot.seen_from(cut.spot)} asks about."
            self._draft(
                cut,
                effect,
                asker.spot,
                "asks for the gradient",
                error,
                _entry_scene(graph.roots, cut),
            )
            return
        if op is None and ledger.leaf(target).late:
            self._too_late(ledger.leaf(target), asker.spot, error)
            return
        born = op.site if op else ledger.note(target).born
        if born is None or (op is None and ledger.leaf(target).is_parameter):
            born = asker
        message = (
            f"{asker.spot.seen_from(born.spot).capitalize()} asks for the gradient of {name}, but the output was "
            "not computed from that very tensor. A slice, a copy or a new leaf is another tensor."
        )
        fix = "Differentiate with respect to the tensor that went into the forward pass, and slice the gradient."
        scene = Scene([*graph.roots, target], output_mark="not in the output's graph")
        ledger.draft(
            "graph-cut",
            born.spot,
            message,
            fix,
            [asker.spot.related("asks for the gradient")],
            error=error,
            scene=scene,
        )

    def on_inference_error(self, cuts: int, site: Site, error: Exception) -> None:
        cut = _likeliest(cut for cut in self.ledger.cuts_in(cuts) if cut.how == "no-grad")
        if cut is not None:
            message = (
                "Tensors made under this `inference_mode` can never enter a graph, and "
                f"{site.spot.seen_from(cut.spot)} needed to save one for backward."
            )
            fix = "Use `torch.no_grad()` here, or `.clone()` the result outside the block."
            self.ledger.draft(
                "graph-cut",
                cut.spot,
                message,
                fix,
                [site.spot.related("torch raised")],
                error=error,
            )

    # At the end

    def conclude(self, crash: BaseException | None, crashed_at: set[tuple[str, int]]) -> None:
        ledger = self.ledger
        fatal = None
        if crash is not None and "NoneType" in str(crash) and self.last_none:
            spot, cuts, fatal, born = self.last_none
            near = any(
                file == spot.file and 0 <= line - spot.line <= 3 for file, line in crashed_at
            )
            if not near and "grad" not in "".join(map(_text, crashed_at)):
                fatal = None
            elif fatal is None and ledger.last_pass:
                self._never_required(born, cuts, spot, crash)
            elif fatal and fatal.late and not fatal.fed and fatal.name is None:
                self._too_late(fatal, spot, crash)
        self._starved(fatal, crash)
        self._inert_terms()
        for born, step in self.untrainable.items():
            self._never_required(born, 0, step, None)
        self._replaced()
        for key, (wiped, step) in self._idle.items():
            if key not in self._trained:
                message = (
                    "This clears the gradients after backward has filled them and before the step "
                    f"on {step.seen_from(wiped)} can use them. No step ever had a gradient."
                )
                fix = "Move `zero_grad()` to before backward, or to after the step."
                ledger.draft("graph-cut", wiped, message, fix, [step.related("the step")])

    def _starved(self, fatal: Leaf | None, crash: BaseException | None) -> None:
        ledger = self.ledger
        reached = [cut for cut in ledger.cuts_in(self.reached) if cut.how not in ("grad", "frozen")]
        groups: dict[Cut, list[Leaf]] = defaultdict(list)
        for leaf in list(ledger.leaves.values()):
            if leaf.nonzero or (leaf.assigned and not leaf.fed):
                continue
            cut = _likeliest(
                c for c in reached if c.sources & leaf.bit and (c.how == "flat") == leaf.fed
            )
            if cut is None:
                continue
            accident = cut.how in _ACCIDENTS
            wanted = leaf.wanted and (accident or not leaf.held_still)
            unasked = cut.how == "copy" and cut.computed and not ledger.optimizers
            if wanted or leaf is fatal or (accident and leaf.asked) or unasked:
                groups[cut].append(leaf)
        for cut, leaves in groups.items():
            witness = leaves[0].wanted or leaves[0].asked or (cut.reached or cut.site).spot
            gets = "gets a gradient of zero" if cut.how == "flat" else "never gets a gradient"
            if len(leaves) > 1:
                gets = gets.replace("gets", "get")
            effect = f"The loss depends on {leaf_list(ledger, leaves)}, which {gets}"
            if leaves[0].wanted:
                effect += f", so the update on {witness.seen_from(cut.spot)} cannot train {'them' if len(leaves) > 1 else 'it'}"
            self._draft(
                cut, f"{effect}.", witness, "wants the gradient", crash if fatal in leaves else None
            )

    def _inert_terms(self) -> None:
        ledger = self.ledger
        trained = sum(bit for bit, leaf in ledger.leaves.items() if leaf.fed)
        by_pass: dict[Site, list[Cut]] = defaultdict(list)
        for cut, backward in self.inert.items():
            if not cut.bit & self.live and cut.sources & trained and cut.how != "frozen":
                by_pass[backward].append(cut)
        for backward, cuts in by_pass.items():
            if cut := _likeliest(cuts):
                effect = (
                    "The result is only added to the loss, as a constant. It changes the number "
                    f"that you see, but no gradient from {backward.spot.seen_from(cut.spot)}."
                )
                if ("graph-cut", *cut.spot.key) not in ledger.drafts:
                    self._draft(cut, effect, backward.spot, "the backward pass")

    def _replaced(self) -> None:
        ledger = self.ledger
        for spot, mask in self.replaced.items():
            stale = [leaf for leaf in ledger.leaves_in(mask) if leaf.wanted and not leaf.fed]
            if stale and stale[0].wanted and self.orphans:
                message = (
                    "This replaced parameters that an optimizer already held. The gradients go to "
                    f"the new ones, and the step on {stale[0].wanted.seen_from(spot)} still looks "
                    "at the old ones, which never get a gradient."
                )
                fix = "Build the optimizer after this line, or change the parameter in place."
                ledger.draft("graph-cut", spot, message, fix, [stale[0].wanted.related("the step")])


def _text(line: tuple[str, int]) -> str:
    found = source.statement(*line)
    return " ".join(found.reads()) if found else ""


def _entry_scene(roots: Sequence[Any], cut: Cut) -> Scene:
    def mark(op: Any) -> str | None:
        enters = (op.cuts | op.inert) & cut.bit and not any(
            (p.cuts | p.inert) & cut.bit for p in op.parents
        )
        return f"takes a value cut off on line {cut.spot.line}" if enters else None

    return Scene(roots, mark)


def _meant_to_learn(ledger: Ledger, site: Site) -> list[Site]:
    """The births of the tensors whose `.grad` the failing function mentions."""
    found = source.statement(*site.spot.key)
    read = {name for statement in (found.scope if found else ()) for name in statement.reads()}
    births = [note.born for note in list(ledger.notes.values()) if note.born]
    return [born for born in births if f"{source.result_name(born.spot)}.grad" in read]
