"""The expectation of a user's function of the responses, such as a loss."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from copmodels.engine.levels import Levels, has_term, require_affordable
from copmodels.engine.predictor import units_of
from copmodels.errors import DataError, InputError, UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Interval, Uncertainty, critical_value, widest
from copmodels.fitted.widening import spanning, widened, within
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices
from copmodels.predict.given import Conditions, Known
from copmodels.predict.node_weights import NodeWeights
from copmodels.predict.nodes import MOST_COUNTS, REACH, STEP, Nodes, at_nodes, nodes_of
from copmodels.predict.probability import ancestors, refuse_held_responses
from copmodels.predict.quantity import Average, Quantity, cut
from copmodels.predict.recording import regimes
from copmodels.predict.residual_error import Floors, with_residual_error
from copmodels.predict.scenario import Responses, Scenario
from copmodels.predict.stand_in import along_slopes
from copmodels.predict.steps import steps_of
from copmodels.sizes import require_within

OfResponses = Callable[[Mapping[str, np.ndarray]], ArrayLike]
MOST_RESPONSES = 4
# Nodes are made finer until this many rows settle to this share, within so many nodes in a row and in all.
TRIED_ROWS, SETTLED, MOST_IN_ROW, MOST_IN_ALL = 5, 1e-4, 150_000, 4_000_000
MOST_HALVINGS = 11
# Ranked residuals are too rough to settle. This share of their sampling error will do.
OF_RANKS = 0.05
# Two coarse grids can both miss a narrow band, so each is checked against one with this many nodes in a row.
PROBING_NODES = 5000
# Past this many rows, nodes twice as far apart are tried first.
MANY_ROWS = 1000
# An error over this share is refined away however many rows there are.
TOLERABLE = 0.005
# A node with less than this share of a row's mean deviation is left out of the slopes.
FAINT = 1e-8
NODES_AT_ONCE = 100_000
# The function's jumps are searched for among the values of this many rows.
SEARCHED_ROWS = 8


class _Values(Mapping[str, np.ndarray]):
    """Responses' values by name, as the user holds them. It notes which are `read`."""

    def __init__(self, spec: Specification, values: Known) -> None:
        self._spec, self._values, self.read = spec, values, set[int]()
        self._switching = {spec.formula.responses[j].stem for j in regimes(spec)}
        self.reads_realised = False

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self._switching:
            self.reads_realised = True
            j = next(j for j in regimes(self._spec) if j in self._values)
        else:
            self.read.add(j := find_name(name, self._spec.responses))
        return np.asarray(self._spec.coded[j].decoded(self._values[j]))

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in {*self._spec.responses, *self._switching}:
            raise AttributeError(f"The function gets a dict of arrays by response, which has no {name!r}.")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._spec.responses)

    def __len__(self) -> int:
        return len(self._spec.responses)


def _applied(function: OfResponses, values: _Values, size: int) -> np.ndarray:
    found = np.asarray(function(values))
    if found.shape != (size,) or found.dtype.kind not in "biuf":
        raise InputError(
            "The function must give a number for each entry of the arrays that it gets.",
            "Write it as in lambda y: y['claims'] * y['severity'], with np.minimum or np.where for choices.",
        )
    return found.astype(float)


def _pieces(cuts: Known) -> int:
    return prod(len(values) + 1 for values in cuts.values())


class _Grid(NamedTuple):
    """The step of the nodes, and how many shifted `layers` of them each row has.

    Where they are `staggered`, the shifts also differ from row to row.
    """

    step: float
    layers: int = 1
    staggered: bool = False

    @classmethod
    def of(cls, nodes: int, step: float, responses: int) -> "_Grid":
        """Return the grid that has a few more than so many nodes, for some continuous responses."""
        return cls(step, nodes // (2 * round(REACH / step) + 1) ** responses + 2)


class _Found(NamedTuple):
    """For some rows: the function's means and variances, the slopes, its range, and the nodes' number."""

    values: np.ndarray
    variances: np.ndarray
    slopes: np.ndarray
    least: float
    most: float
    nodes: int


class Expectation:
    """The expectation of a function in each row of a scenario."""

    def __init__(self, scenario: Scenario, function: OfResponses, conditions: Conditions) -> None:
        if not callable(function):
            raise InputError("The first argument is a function, as in lambda y: y['claims'] * y['severity'].")
        spec, self.scenario, self.function, self.conditions = scenario.spec, scenario, function, conditions
        trial = _Values(spec, {j: np.full(3, margin.support.member) for j, margin in enumerate(spec.margins)})
        with np.errstate(all="ignore"):
            _applied(function, trial, 3)
        # The realised outcome of a switch is each regime in turn, where the switch chooses it.
        self.regimes = regimes(spec) if trial.reads_realised else []
        if set(self.regimes) & {*trial.read, *conditions.known, *conditions.outside}:
            raise InputError(
                "The two regimes are never seen together, so a regime does not go with the realised outcome.",
                "Use one or the other.",
            )
        switch = [spec.selections[j].by for j in self.regimes[:1]]
        needed = [*({*trial.read, *switch, *self.regimes} - conditions.outside.keys()), *conditions.known]
        drawn = {*needed, *ancestors(spec, needed, conditions.outside)} - conditions.known.keys()
        refuse_held_responses(scenario, drawn - trial.read)
        if not 0 < len(drawn) - len(switch) <= MOST_RESPONSES:
            raise UnsupportedError(
                f"The function depends on {len(drawn)} random responses, and expect() integrates over 1 to "
                f"{MOST_RESPONSES}.",
                "Apply it to simulate(), and average.",
            )
        self.drawn = [j for j in spec.formula.order if j in drawn]
        self._has_ranks = any(spec.margins[j].ranked for j in [*drawn, *conditions.known])
        self._branches: Sequence[int | None] = self.regimes or [None]
        self._continuous = sum(
            not spec.margins[j].support.discrete for j in self._drawn_in(self._branches[0])
        )
        usual = 2 * STEP if self._continuous == MOST_RESPONSES else STEP
        cuts, steps = zip(*(self._divided(regime, usual) for regime in self._branches))
        self._cuts, self._step = dict(zip(self._branches, cuts)), max(steps)

    def _drawn_in(self, regime: int | None) -> list[int]:
        return [j for j in self.drawn if j == regime or j not in self.regimes]

    def _tried_rows(self, count: int) -> np.ndarray:
        return np.unique(np.linspace(0, self.scenario.size - 1, min(self.scenario.size, count)).astype(int))

    def _heights(self, values: Known) -> np.ndarray:
        return _applied(self.function, _Values(self.scenario.spec, values), max(map(len, values.values())))

    def _divided(self, regime: int | None, step: float) -> tuple[Known, float]:
        """Return where the function jumps, and a step that leaves room for nodes between those values."""
        scenario, stated, rows = self.scenario, self.conditions, self._tried_rows(SEARCHED_ROWS)
        worlds, margins = dict.fromkeys(self._drawn_in(regime), scenario), scenario.spec.margins
        nodes = nodes_of(scenario, worlds, rows, stated.known, 2 * step)
        if not len(nodes.owners):
            return {}, step
        searched = {
            j: margins[j].support.discrete
            for j, y in nodes.values.items()
            if not margins[j].support.discrete or y.max() > MOST_COUNTS
        }
        fixed = {j: np.nan_to_num(cut(y, rows)) for j, y in {**stated.known, **stated.outside}.items()}
        cuts = steps_of(self._heights, fixed | nodes.values, searched)
        at_unit_step = len(nodes.owners) / len(rows) * (2 * step) ** self._continuous
        while cuts and _pieces(cuts) * at_unit_step / step**self._continuous > MOST_IN_ROW / 2:
            if step == STEP and self._continuous:
                step *= 2
            else:
                del cuts[max(cuts, key=lambda j: len(cuts[j]))]
        return cuts, step

    def _branch(
        self, scenario: Scenario, rows: np.ndarray, grid: _Grid, regime: int | None
    ) -> tuple[Nodes, np.ndarray, np.ndarray]:
        """Return the nodes of one regime or of all, with their weights and the function's values there."""
        worlds = dict.fromkeys(self._drawn_in(regime), scenario)
        turns = (grid.staggered * grid.layers * rows[:, None] + np.arange(grid.layers)).ravel()
        known = self.conditions.known
        nodes = nodes_of(
            scenario, worlds, rows.repeat(grid.layers), known, grid.step, turns, self._cuts[regime]
        )
        nodes = nodes._replace(owners=nodes.owners // grid.layers)
        if regime is not None:
            selection, stated = scenario.spec.selections[regime], self.conditions
            fixed = {j: cut(y, rows[nodes.owners]) for j, y in {**stated.known, **stated.outside}.items()}
            switch = np.broadcast_to((nodes.values | fixed)[selection.by], len(nodes.owners))
            nodes = nodes._replace(sizes=nodes.sizes * selection.holds(switch))
        stated, weight = self._weights(scenario, rows, nodes)
        size, weights = len(nodes.owners), weight.values(scenario.model.coefs)
        outside = {j: cut(values, rows[nodes.owners]) for j, values in stated.outside.items()}
        every = {j: np.broadcast_to(values, size) for j, values in {**stated.known, **outside}.items()}
        heights = self._heights(every)
        if not np.isfinite(heights[weights > 0]).all():
            raise DataError(
                "The function is not finite at some values that the model gives a chance.",
                "Guard it with np.where, or use a margin whose values suit it.",
            )
        return nodes, weights, np.where(weights > 0, heights, 0.0)

    @quiet
    def _in_rows(self, model: FittedModel, rows: np.ndarray, grid: _Grid, slopes: bool) -> _Found:
        scenario, rates = self.scenario.of(model), np.zeros((len(rows), len(model.coefs)))
        branches = [self._branch(scenario, rows, grid, regime) for regime in self._branches]

        def by_row(nodes: Nodes, values: np.ndarray) -> np.ndarray:
            return np.bincount(nodes.owners, values, len(rows))

        totals = np.sum([by_row(nodes, weights) for nodes, weights, _ in branches], axis=0)
        values = np.sum([by_row(nodes, w * heights) for nodes, w, heights in branches], axis=0) / totals
        squares = [by_row(nodes, w * (heights - values[nodes.owners]) ** 2) for nodes, w, heights in branches]
        variances = np.sum(squares, axis=0) / totals
        if self._has_ranks and self.conditions.known:
            variances /= self._share_in_reach(scenario, rows, *branches[0][:2])
        for nodes, weights, heights in branches if slopes else ():
            gaps = (heights - values[nodes.owners]) / totals[nodes.owners]
            # Slopes cost many times what values do, and need fewer digits.
            parts = np.abs(gaps * weights)
            if len(kept := np.flatnonzero(parts > FAINT * by_row(nodes, parts)[nodes.owners])):
                line = self._weights(scenario, rows, nodes.picked(kept))[1].tangent(model.coefs)
                folding = sparse.csr_array(
                    (gaps[kept], (nodes.owners[kept], np.arange(len(kept)))), (len(rows), len(kept))
                )
                rates += widest(line._replace(slopes=folding @ line.slopes), len(model.coefs))
        seen = np.concatenate([heights[weights > 0] for _, weights, heights in branches])
        size = sum(len(nodes.owners) for nodes, _, _ in branches)
        least, most = seen.min(initial=np.inf), seen.max(initial=-np.inf)
        return _Found(values, variances, rates, least, most, size)

    def _share_in_reach(
        self, scenario: Scenario, rows: np.ndarray, nodes: Nodes, weights: np.ndarray
    ) -> np.ndarray:
        """Return, by row, the share of a response's ranked residuals that the conditions leave likely."""
        there, shares = at_nodes(scenario, rows, nodes), np.ones(len(rows))
        for j in (j for j in nodes.values if scenario.spec.margins[j].ranked):
            family, params = there.margin(j)
            levels = special.expit(family.log_odds_anywhere(nodes.values[j], *params)).ravel()
            total, first, second = (
                np.bincount(nodes.owners, weights * levels**k, len(rows)) for k in range(3)
            )
            # Levels that are spread evenly over a share have a twelfth of its square as their variance.
            shares = np.fmin(shares, np.sqrt(12 * (second / total - (first / total) ** 2)))
        return np.maximum(shares, 1 / scenario.model.independent_units)

    def _weights(self, scenario: Scenario, rows: np.ndarray, nodes: Nodes) -> tuple[Conditions, Quantity]:
        """Return the responses' values at some nodes, and each node's weight."""
        stated = self.conditions.on_rows(rows[nodes.owners]).with_known(nodes.values)
        responses = Responses(at_nodes(scenario, rows, nodes), stated.responses)
        weights = NodeWeights(nodes, stated)
        return stated, Quantity(
            lambda run, etas: weights(responses.at(run, etas), run), responses.inputs, len(nodes.owners)
        )

    def _secants(self, rows: np.ndarray, grid: _Grid) -> np.ndarray:
        """Return slopes over a standard error either way. Ranked residuals are too rough for derivatives."""
        model = self.scenario.model
        errors, slopes = np.sqrt(np.diag(model.cov)), np.zeros((len(rows), len(model.coefs)))

        def values(change: np.ndarray) -> np.ndarray:
            moved = copy(model)
            moved.coefs, moved.fitted_margins = model.coefs + change, model.fitted_margins
            return self._in_rows(moved, rows, grid, False).values

        for k in np.flatnonzero(errors > 0):
            # A coefficient on a boundary has a huge error.
            change = min(errors[k], units_of(model.spec.likelihood.predictors)[k]) * np.eye(len(errors))[k]
            slopes[:, k] = (values(change) - values(-change)) / (2 * change[k])
        # As in any prediction, the mean levels of a ranked margin leave its distribution alone.
        spec = model.spec
        for equation in (
            e for j, margin in enumerate(spec.margins) if margin.ranked for e in spec.of_response(j)
        ):
            line, own = spec.likelihood.predictors[equation.number], equation.columns
            if line.spans_constant:
                slopes[:, own] -= np.outer(slopes[:, own] @ line.mean, line.mean)
        return slopes

    def _grids(self) -> Iterator[_Grid]:
        """Yield ever finer grids."""
        count, step = self._continuous, self._step
        if self.scenario.size > MANY_ROWS and step == STEP:
            yield _Grid(2 * STEP)
        yield _Grid(step)
        if count < 2:
            yield from (_Grid(STEP / 2**k) for k in range(1, MOST_HALVINGS + 1))
            return
        nodes = PROBING_NODES // max(map(_pieces, self._cuts.values()))
        yield _Grid.of(nodes, step, count)
        # In several responses, many shifted layers of few nodes find a step far better than one fine grid.
        yield from (_Grid.of(nodes * 3**k, 8 * STEP, count) for k in range(1, 5))

    @quiet
    def _resolution(self, total: bool) -> tuple[_Grid, float, float]:
        """Return the grid to use, its number of nodes in a row, and the relative error that is left."""
        model, size, grids = self.scenario.model, self.scenario.size, list(self._grids())
        rows = self._tried_rows(TRIED_ROWS)
        enough = max(SETTLED, OF_RANKS / np.sqrt(model.spec.nobs)) if self._has_ranks else SETTLED

        @cache
        def tried(grid: _Grid) -> tuple[np.ndarray, float]:
            found = self._in_rows(model, rows, grid, False)
            return found.values, max(found.nodes / max(np.isfinite(found.values).sum(), 1), 1)

        for k, grid in enumerate(grids[:-1]):
            (values, count), finer = tried(grid), grids[k + 1 :]
            if count > MOST_IN_ROW:
                return grid, count, 0.0
            probe = next((other for other in finer if tried(other)[1] > PROBING_NODES), finer[-1])
            others = [tried(other)[0] for other in (finer[0], probe)]
            error = max(np.nan_to_num(np.nansum(np.abs(o - values)) / np.nansum(np.abs(o))) for o in others)
            # In a total the rows' nodes are staggered, and so their errors cancel, to first order.
            error *= min(size**-0.5 + error, 1.0) if total else 1.0
            most = MOST_IN_ROW if error > TOLERABLE else min(MOST_IN_ROW, MOST_IN_ALL / max(size, 1))
            if error < enough or tried(finer[0])[1] > most:
                break
        return grid._replace(staggered=total), count, error if error >= SETTLED else 0.0

    def _floors(self, spreads: np.ndarray, alpha: float) -> Floors:
        """Share among the ranked responses the error of a plain mean of the function over the fit's rows."""
        model = self.scenario.model
        ranked = [j for j in self.drawn if model.spec.margins[j].ranked]
        squares = (critical_value(alpha) * spreads) ** 2 / model.independent_units
        return {j: squares / len(ranked) for j in ranked}

    def interval(self, uncertainty: Uncertainty, alpha: float, weights: np.ndarray | None) -> Interval:
        """Return the expectation in each row or, given the rows' `weights`, its total."""
        model, size, total = self.scenario.model, self.scenario.size, weights is not None
        if has_term(model.spec.likelihood.predictors, Levels):
            require_affordable(size, len(model.coefs))
        grid, count, error = self._resolution(total)
        require_within(
            "terms of an integral", size, count, remedy="Use fewer rows, or probability() for an event."
        )
        runs = [np.arange(size)[run] for run in slices(size, int(NODES_AT_ONCE / count))]

        def values(variant: FittedModel) -> np.ndarray:
            found = np.concatenate([self._in_rows(variant, rows, grid, False).values for rows in runs])
            return found if weights is None else found[None] @ weights

        parts = [self._in_rows(model, rows, grid, not self._has_ranks) for rows in runs]
        if self._has_ranks:
            parts = [part._replace(slopes=self._secants(rows, grid)) for part, rows in zip(parts, runs)]
        least, most = min(part.least for part in parts), max(part.most for part in parts)
        estimates = np.concatenate([part.values for part in parts])
        slopes = np.vstack([part.slopes for part in parts])
        quantity = along_slopes(self.scenario, estimates, slopes, least >= 0)
        if weights is None:
            found = quantity.intervals(uncertainty, alpha)
        elif lacking := np.isnan(estimates + weights).sum():
            raise DataError(f"{lacking} rows lack a value that the total needs.", "Drop them.")
        else:
            average = Average(quantity, weights)
            found = spanning([source.interval(average, alpha) for source in uncertainty.for_average(average)])
        if error:
            noise = error * np.abs(found.estimate)
            found = widened(found, critical_value(alpha) * noise, noise)
        times = 1.0 if weights is None else weights.sum()
        spreads = np.sqrt(np.concatenate([part.variances for part in parts]))
        floors = self._floors(spreads if weights is None else spreads[None] @ weights, alpha)
        found = with_residual_error(found, model, values, alpha, floors=floors)
        return within(found, times * least, times * most)
