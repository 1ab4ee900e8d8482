"""Fitting a vine pair by pair, with the earlier trees held (Aas, Czado, Frigessi and Bakken 2009).

The pairs' equations are stacked under the margins', so that errors allow for every stage (Hobæk Haff 2013).
"""

from collections.abc import Callable, Sequence

import numpy as np

from copmodels.copulas import Vine
from copmodels.copulas.vines.likelihood import pair_scores
from copmodels.copulas.vines.links import Link
from copmodels.engine.components import CopulaComponent, Place, normal_scores_correlation
from copmodels.engine.fitter import Fitter
from copmodels.engine.likelihood import Likelihood, Snapshot
from copmodels.engine.objective import Block, Evaluation, Objective, no_summands
from copmodels.engine.ranks import through_ranks
from copmodels.engine.stages import Stage
from copmodels.engine.weights import Weights
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Jet, variable
from copmodels.numerics.quadrature import slices
from copmodels.numerics.span import Span


@quiet
def _cross_derivatives(at: Snapshot, links: Sequence[Link]) -> np.ndarray:
    """Return a matrix whose rows hold each pair's equations' derivatives by the earlier coefficients."""
    likelihood, data, ranks = at.likelihood, at.data, at.ranks
    objective = Objective(likelihood.predictors, no_summands, data.nobs)
    _, gradient, half = Evaluation.zeros(1, likelihood.size, 2)
    for rows in slices(data.nobs, objective.block):

        def pick(array: np.ndarray, rows: slice = rows) -> np.ndarray:
            return array if array.shape[1] == 1 else array[:, rows]

        params = objective.parameters(at.coefs, rows, 1)
        spans = [
            ranks[j].indexed(pick)
            if j in ranks
            else c.margin.place(data.responses[j].indexed(pick), params[c.numbers])
            for j, c in enumerate(likelihood.margins)
        ]
        own = params[likelihood.dependence.numbers]
        block = Block(objective, rows, 1, None if data.weights is None else pick(data.weights))
        for number, score in pair_scores(links, spans, own):
            for i, link in own[number].grad.items() if type(own[number]) is Jet else ():
                block.add(
                    Jet(0.0, {}, {(i, j): link * slope for j, slope in score.grad.items()}), gradient, half
                )
    return half[0]


@quiet
def _rank_corrections(at: Snapshot, links: Sequence[Link]) -> np.ndarray:
    """Return what each row adds to the pairs' equations by shifting the ranks of the others."""
    dependence, shares = at.likelihood.dependence, at.data.row_weights / at.data.row_weights.sum()
    spans = [Span.point(variable(s.upper, j, 1)) if j in at.ranks else s for j, s in enumerate(at.spans)]
    result, first = np.zeros((at.data.nobs, dependence.size)), dependence.block.start
    shifts = {j: through_ranks(span.upper[0], span.upper[0], shares) for j, span in at.ranks.items()}
    for number, score in pair_scores(links, spans, dependence.parameters(at.coefs)):
        predictor, columns = dependence.predictors[number], dependence.columns[number]
        link = predictor.parameter.from_predictor(variable(predictor.at(at.coefs[:, columns]), 0, 1)).grad[0]
        for j, slope in score.grad.items():
            slopes = (link * slope).T * predictor.dense()
            result[:, columns.start - first : columns.stop - first] += shifts[j](slopes)
    return result - shares @ result


class _Reach:
    """How the earlier stages reach each pair's equations. One pass through the vine serves all pairs."""

    def __init__(self, links: Sequence[Link]) -> None:
        self.links = links
        self._found: dict[object, tuple[Snapshot, np.ndarray]] = {}

    def _once(self, function: Callable[[Snapshot, Sequence[Link]], np.ndarray], at: Snapshot) -> np.ndarray:
        if function not in self._found or self._found[function][0] is not at:
            self._found[function] = at, function(at, self.links)
        return self._found[function][1]

    def cross_derivatives(self, at: Snapshot) -> np.ndarray:
        return self._once(_cross_derivatives, at)

    def rank_corrections(self, at: Snapshot) -> np.ndarray:
        return self._once(_rank_corrections, at)


class PairStage(Stage):
    """One pair of a vine, with the margins and the earlier trees held where they are."""

    def __init__(self, likelihood: Likelihood, vine: Vine, link: Link, reach: _Reach, rough: bool) -> None:
        whole, first = likelihood.dependence, link.numbers.start
        place = Place(whole.position, whole.numbers.start + first, whole.columns[first].start)
        self.component = CopulaComponent(link.copula, whole.predictors[link.numbers], place)
        self.vine, self.link, self._reach = vine, link, reach
        super().__init__(self.component.numbers, self.component.block, rough)

    def objective(self, at: Snapshot) -> Objective:
        return self.component.objective(at.conditionals.of(self.link.edge.inputs), at.data)

    def cross_derivative(self, at: Snapshot) -> np.ndarray:
        return self._reach.cross_derivatives(at)[self.block, : self.block.start]

    def scores(self, at: Snapshot, weights: Weights, out: np.ndarray) -> None:
        super().scores(at, weights, out)
        if at.ranks:
            first = at.likelihood.dependence.block.start
            out += self._reach.rank_corrections(at)[:, self.block.start - first : self.block.stop - first]

    @quiet
    def run(self, fitter: Fitter) -> None:
        estimate, position = fitter.estimate, self.component.position
        if self.component.needs_start(estimate.coefs):
            spans = fitter.at.conditionals.of(self.link.edge.inputs)
            correlation = normal_scores_correlation(spans, fitter.data)[:, 0, 1]
            self.component.start_at(estimate.coefs, self.vine.start_of(self.link, correlation))
        before = 0.0 if self.link is self.vine.links[0] else estimate.loglik[:, position]
        estimate.loglik[:, position] = before + self._climb(fitter)


def pair_stages(likelihood: Likelihood, rough: bool) -> list[Stage]:
    """Return a stage for each pair that has dependence, or none unless the copula is fitted so."""
    vine = likelihood.dependence.copula
    if not isinstance(vine, Vine):
        return []
    reach = _Reach(vine.in_stages)
    return [PairStage(likelihood, vine, link, reach, rough) for link in vine.in_stages]
