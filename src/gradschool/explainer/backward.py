"""Watches each run of the engine: before it, during it, and after it succeeds or raises."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gradschool import internals
from gradschool.explainer import source
from gradschool.explainer.graph import Graph
from gradschool.explainer.kinds import freed, inplace, nonfinite
from gradschool.explainer.kinds.cut import raised
from gradschool.explainer.kinds.cut.starved import Starvation
from gradschool.explainer.kinds.cut.wiring import Wiring
from gradschool.explainer.kinds.nonleaf import LostParameters
from gradschool.explainer.kinds.retained import Retention
from gradschool.explainer.kinds.silent import Mutations
from gradschool.explainer.ledger import Ledger
from gradschool.explainer.lines import LineTracer
from gradschool.explainer.records import Op, Pass
from gradschool.explainer.sites import Site, Spot
from gradschool.internals import LiveNode, grad_fn


class Passes:
    """Owns the detectors that keep state, since a backward pass is when most of them act."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.starvation = Starvation(ledger)
        self.wiring = Wiring(ledger)
        self.retention = Retention(ledger)
        self.mutations = Mutations(ledger)
        self.lost = LostParameters(ledger)
        self.tracer = LineTracer(ledger, self.retention.on_store)
        self.running: list[tuple[Graph, nonfinite.Chase | None, list[Any]]] = []
        """More than one while a reentrant checkpoint runs its own pass."""
        self.scaled = False
        self._found_nan = False
        ledger.on_op = self._on_op

    def _on_op(self, op: Op) -> None:
        self.retention.on_op(op)
        if not op.parents and op.site and op.site.visits < 2:
            self.lost.on_op(op)

    def begin(self, site: Site, roots: Sequence[Any], options: dict[str, Any]) -> Graph:
        ledger = self.ledger
        ledger.clock += 1
        run = Pass(
            site,
            ledger.clock,
            ledger.completed,
            ledger.updates,
            options["keep_graph"],
            options["create_graph"],
        )
        graph = Graph(ledger, run, roots, options["inputs"] or (), options["accumulate_grad"])
        run.clock = ledger.clock
        if self.mutations.check(graph):
            self.tracer.arm()
        handles = [
            node.register_hook(self._none_hook(node, op))
            for node, op in graph.ops.items()
            if (code := internals.backward_code(node)) and ledger.sites.is_users(code)
        ]
        chase = None if self._found_nan else nonfinite.Chase(ledger, graph)
        self.running.append((graph, chase, handles))
        return graph

    def _none_hook(self, node: LiveNode, op: Op) -> Any:
        """Notices a custom backward that returns None for an input that needs a gradient."""
        ledger, code = self.ledger, internals.backward_code(node)

        def hook(leaving: Sequence[Tensor | None], arriving: object) -> None:
            try:
                for grad, (parent, _) in zip(leaving, node.next_functions, strict=False):
                    if grad is None and parent is not None and code and op.site:
                        leaf = getattr(parent, "variable", None)
                        sources = (
                            ledger.op(parent).sources if leaf is None else ledger.leaf(leaf).bit
                        )
                        spot = Spot(
                            code.co_filename,
                            source.last_return(code.co_filename, code.co_firstlineno),
                        )
                        cut = ledger.cut("returns-none", op.site, op.name, sources, spot)
                        self.starvation.reached |= cut.bit
            except Exception as error:
                ledger.gap(error)

        return hook

    def end(self, results: Sequence[Any] | None, error: BaseException | None) -> None:
        graph, chase, handles = self.running.pop()
        for handle in handles:
            handle.remove()
        if chase is not None:
            chase.close()
        if error is None:
            if chase is not None and not self._found_nan and (arrivals := chase.arrivals(results)):
                nonfinite.report(self.ledger, graph, arrivals, self.scaled)
                self._found_nan = any(kind == "nan-grad" for kind, _, _ in self.ledger.drafts)
            self._succeeded(graph, results or ())
        elif isinstance(error, RuntimeError) and not self._explained(graph, error):
            inplace.on_backward_error(self.ledger, graph, error)
            freed.on_backward_error(self.ledger, graph, error)
            raised.on_backward_error(self.ledger, graph, error)

    def _explained(self, graph: Graph, error: Exception) -> bool:
        """Whether a pass inside this one has already accounted for the error."""
        return any(
            d.error == str(error) and d.clock > graph.run.clock for d in self.ledger.drafts.values()
        )

    def _succeeded(self, graph: Graph, results: Sequence[Any]) -> None:
        ledger, run = self.ledger, graph.run
        self.retention.before_marking(graph)
        self.lost.after_pass(graph)
        for op in graph.ops.values():
            op.ran = run
            if not run.retains and op.freed_by is None:
                op.freed_by, op.prints = run, None
                for parent in op.parents:
                    parent.fed_to = op.site
        self.starvation.after_pass(graph)
        self.wiring.after_pass(run)
        if graph.accumulates:
            grads = [(leaf, leaf.grad) for leaf in graph.leaves.values()]
            run.site.builds_gradients = run.creates_graph
            for _, grad in grads if run.creates_graph else ():
                if grad is not None and (node := grad_fn(grad)) is not None:
                    ledger.adopt(node, run.site)
        else:
            grads = list(zip(graph.inputs, results, strict=False))
            self._record_results(graph, results)
        self._feed(grads)
        if self.running:
            return
        run.site.last_pass = run.clock
        ledger.completed += 1
        ledger.last_pass = run
        if graph.accumulates or not run.creates_graph:
            ledger.passes += 1
            self.tracer.on_pass()
            if self.retention.census():
                self.tracer.arm()
            for root, top in zip(graph.roots, graph.tops, strict=False):
                if self.retention.suspects and isinstance(root, Tensor):
                    self.retention.photograph(root, top)

    def _feed(self, grads: list[tuple[Any, Tensor | None]]) -> None:
        ledger = self.ledger
        doubtful = 0
        for cut in ledger.cuts.values():
            doubtful |= cut.sources if cut.how == "flat" else 0
        for tensor, grad in grads:
            if grad is not None and isinstance(tensor, Tensor) and tensor.is_leaf:
                leaf = ledger.leaf(tensor)
                leaf.fed = True
                if not leaf.nonzero:
                    leaf.nonzero = not leaf.bit & doubtful or grad.is_sparse or bool(grad.any())
                    if not leaf.nonzero:
                        self.starvation.suspect(leaf)

    def _record_results(self, graph: Graph, results: Sequence[Any]) -> None:
        """What `autograd.grad` returns is new: part of a graph, or cut off from one."""
        ledger, site = self.ledger, graph.run.site
        sources = 0
        for top in graph.tops:
            sources |= top.sources
        for grad in results:
            if grad is None:
                continue
            if (node := grad_fn(grad)) is not None:
                ledger.adopt(node, site)
            elif not graph.run.creates_graph:
                cut = ledger.cut("no-create-graph", site, "autograd.grad", sources)
                ledger.note(grad, site).cuts |= cut.bit
                ledger.gradient_cuts |= cut.bit
