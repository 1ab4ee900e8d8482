"""Choosing a vine tree by tree, as Dißmann, Brechmann, Czado and Kurowicka (2013) do.

Each tree joins the pairs with the strongest Kendall's tau. Each family is then fitted to all of those pairs
in one batch, and a fit is given up once it plainly cannot beat the pair's best so far.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import stats

from copmodels.copulas import Copula, Independence, Rotated, Vine
from copmodels.copulas.rotated import SIGNS
from copmodels.copulas.vines.candidates import is_one_sided, pair_start
from copmodels.copulas.vines.links import conditioned
from copmodels.copulas.vines.structure import Edge, Node, allowed_edges, alone, nodes_after, spanning
from copmodels.engine.components import CopulaComponent, Place
from copmodels.engine.data import Data
from copmodels.engine.endings import Status
from copmodels.engine.newton import maximise
from copmodels.engine.predictor import Predictor, penalised_directions
from copmodels.engine.smoothing import starting_smoothing
from copmodels.errors import DataError
from copmodels.numerics.branches import quiet
from copmodels.numerics.span import Span

# A candidate's search ends when its next step would gain under this.
TOLERANCE, MOST_ITERATIONS = 0.02, 30
PredictorsOf = Callable[[Edge, Copula], tuple[Predictor, ...]]
"""Gives the predictors of a family's parameters on an edge. Edges that are alike get the same objects."""


class _Trial(NamedTuple):
    """A family for an edge. It is fitted as its `base`, to responses that are reversed where `signs` say."""

    edge: Edge
    copula: Copula
    base: Copula
    signs: tuple[float, float]


class _Choice(NamedTuple):
    """An edge's best family so far, its log-likelihood less its charge, and its predictors in each row."""

    copula: Copula
    merit: float
    etas: Sequence[np.ndarray] = ()


def _stacked(spans: Sequence[Span]) -> Span:
    """Return spans of one kind as a batch."""

    def batch(part: int) -> np.ndarray:
        return np.vstack([np.broadcast_to(span[part], np.shape(span.upper)) for span in spans])

    upper = batch(1)
    if spans[0].exact is True:
        return Span.point(upper)
    return Span(upper if spans[0].lower is spans[0].upper else batch(0), upper, batch(2), batch(3), batch(4))


@dataclass
class VineSearch:
    """The choice of a vine for some responses.

    Attributes
    ----------
    charge : float
        The log-likelihood that a coefficient must add.
    wanted : collection of Edge
        Pairs that have a formula of their own, and so are joined wherever the earlier trees allow.
    """

    vine: Vine
    names: Sequence[str]
    data: Data
    predictors_of: PredictorsOf
    charge: float
    wanted: Collection[Edge] = ()
    _spans: dict[Node, Span] = field(default_factory=dict, init=False)

    def _tau(self, x: np.ndarray, y: np.ndarray) -> float:
        if self.data.weights is None:
            tau = stats.kendalltau(x, y, method="asymptotic").statistic
        else:
            weight = self.data.row_weights.__getitem__
            tau = stats.weightedtau(x, y, rank=False, weigher=weight, additive=False).statistic
        return float(np.nan_to_num(tau))

    def _strongest_tree(self, nodes: Sequence[Node]) -> dict[Edge, float]:
        """Return the edges of the tree with the most dependence, each with its tau."""
        middles = {node: np.ravel(self._spans[node].at(0.0)) for node in nodes}
        taus = {edge: self._tau(*(middles[node] for node in edge.inputs)) for edge in allowed_edges(nodes)}

        def priority(edge: Edge) -> tuple[int, float]:
            # A wanted pair needs those inside it, and must not be joined sooner.
            is_early = any(edge.pair == other.pair and edge != other for other in self.wanted)
            is_needed = any(edge.members <= other.members for other in self.wanted)
            return -1 if is_early else is_needed + (edge in self.wanted), abs(taus[edge])

        tree = spanning(sorted(taus, key=priority, reverse=True))
        return {edge: taus[edge] for edge in sorted(tree, key=lambda edge: edge.pair)}

    def _trials(self, edge: Edge, tau: float) -> list[_Trial]:
        """Return the families worth fitting to an edge: those that can have the sign of its tau, if any."""
        trials = [
            _Trial(edge, c, *((c.base, SIGNS[c.degrees]) if isinstance(c, Rotated) else (c, (1.0, 1.0))))
            for c in self.vine.candidates
            if c.parameters
        ]
        suited = [t for t in trials if not is_one_sided(t.base) or t.signs[0] * t.signs[1] * tau >= 0]
        return suited or trials

    def _sides(self, trial: _Trial) -> list[Span]:
        spans = (self._spans[node] for node in trial.edge.inputs)
        return [span if sign > 0 else span.reversed() for span, sign in zip(spans, trial.signs)]

    def _fit(self, trials: Sequence[_Trial], taus: dict[Edge, float], best: dict[Edge, _Choice]) -> None:
        """Fit trials that share a base and predictors, and put in `best` those that beat what it holds."""
        base, predictors = trials[0].base, self.predictors_of(trials[0].edge, trials[0].base)
        component = CopulaComponent(base, predictors, Place(2, 0, 0))
        objective = component.objective(
            [_stacked(side) for side in zip(*map(self._sides, trials))], self.data
        )
        start = np.empty((len(trials), component.size))
        tau = np.array([taus[t.edge] * t.signs[0] * t.signs[1] for t in trials])
        component.start_at(start, pair_start(base, 0.999 * np.sin(np.pi / 2 * tau)))
        rough = penalised_directions(predictors)
        penalty = (rough.T * starting_smoothing(predictors, self.data.row_weights.sum())) @ rough
        charge = self.charge * (component.size - len(rough))
        floors = np.array([best[t.edge].merit + charge for t in trials])
        found = maximise(objective, start, penalty, MOST_ITERATIONS, TOLERANCE, base.kinked, floors)
        for i, trial in enumerate(trials):
            if found.status[i] != Status.INVALID and found.value[i] - charge > best[trial.edge].merit:
                etas = [p.at(found.coefs[None, i, own]) for p, own in zip(predictors, component.columns)]
                best[trial.edge] = _Choice(trial.copula, found.value[i] - charge, etas)

    def _best_families(self, taus: dict[Edge, float]) -> dict[Edge, _Choice]:
        may_be_independent = any(not copula.parameters for copula in self.vine.candidates)
        best, batches = {}, defaultdict(list)
        for edge, tau in taus.items():
            trials = self._trials(edge, tau)
            is_free = may_be_independent and not (trials and edge in self.wanted)
            best[edge] = _Choice(Independence(), 0.0 if is_free else -np.inf)
            for trial in trials:
                kinds = tuple((s.exact is True, s.lower is s.upper) for s in self._sides(trial))
                batches[trial.base.identity, self.predictors_of(edge, trial.base), kinds].append(trial)
        # The simple families set the mark at which most fits of the others can be given up.
        for trials in sorted(batches.values(), key=lambda trials: len(trials[0].base.parameters)):
            self._fit(trials, taus, best)
        for edge in (edge for edge, choice in best.items() if choice.merit == -np.inf):
            raise DataError(
                f"No family could be fitted to the pair {edge.label(self.names)!r}.",
                "Add 'independence' or 'gaussian' to the vine's families.",
            )
        return best

    def _given_each_other(self, edge: Edge, choice: _Choice) -> dict[Node, Span]:
        sides = [self._spans[node] for node in edge.inputs]
        params = [p.from_predictor(eta) for p, eta in zip(choice.copula.parameters, choice.etas)]
        found = [conditioned(choice.copula, side, sides, params) for side in (0, 1)] if params else sides
        return dict(zip(edge.outputs, found))

    @quiet
    def chosen(self, spans: Sequence[Span]) -> Vine:
        """Return the vine for responses that have these spans under their margins."""
        self._spans = {alone(j): span for j, span in enumerate(spans)}
        choices: dict[Edge, _Choice] = {}
        tree: dict[Edge, _Choice] = {}
        for _ in range(min(self.vine.trees, len(spans) - 1)):
            self._spans = {
                node: span
                for edge, choice in tree.items()
                for node, span in self._given_each_other(edge, choice).items()
            } or self._spans
            tree = self._best_families(self._strongest_tree(nodes_after(list(tree), len(spans))))
            choices |= tree
        return self.vine.settled(
            self.names,
            {edge: choice.copula for edge, choice in choices.items()},
            {edge: np.array([eta.mean() for eta in choice.etas]) for edge, choice in choices.items()},
        )
