"""Means of predictions over rows, their differences and ratios, and the intervals of those.

Averaged predictions, marginal effects, treatment effects and mediated effects are each a `Contrast`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from copmodels.arguments import as_list
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import WEIGHTS
from copmodels.fitted.uncertainty import Interval, Uncertainty, critical_value, critical_values, widest
from copmodels.fitted.widening import spanning, widened
from copmodels.formula.columns import is_missing, spread, typed
from copmodels.formula.source import DataLike, Source
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices
from copmodels.predict.new_groups import over_all_groups
from copmodels.predict.quantity import Average, Quantity
from copmodels.predict.residual_error import with_residual_error
from copmodels.predict.scenario import Scenario
from copmodels.sizes import require_within

ESTIMATE_COLUMNS = ["estimate", "se", "lower", "upper", "pvalue"]
# The relative error of a prediction's slopes by the coefficients, and of a difference between predictions.
ROUNDING = 1e-9
# A row may stand for many nodes, so rows are taken in runs of this length. Only a few runs are kept.
RUN, RUNS_KEPT = 8192, 3
# A contrast is straight if, in this many draws, it leaves its tangent by less than this share of its spread.
PROBES, STRAIGHT = 20, 1e-5
Grouping = str | Sequence[str] | ArrayLike | None
"""A column's name, a list of names, or a label for each row."""
Labelled = tuple[tuple[object, ...], Interval]
"""A row of a table, with its entry in each level of the index."""


class Unfolded(NamedTuple):
    """A quantity whose values add up, by their `owners`, to one for each of some rows."""

    quantity: Quantity
    owners: np.ndarray

    @classmethod
    def plainly(cls, quantity: Quantity) -> Unfolded:
        return cls(quantity, np.arange(quantity.size))


OfRows = Callable[[FittedModel, np.ndarray], Unfolded]
"""Gives what is averaged, in a model or a variant of it, at the positions of some rows."""


class Group(NamedTuple):
    """Some rows, with their shares of a mean. `label` has an entry for each column that made the group."""

    rows: np.ndarray
    shares: np.ndarray
    label: tuple[object, ...] = ()

    def among(self, mask: np.ndarray) -> Group:
        """Return the group of its rows that a mask over all rows keeps."""
        kept = mask[self.rows]
        return Group(self.rows[kept], self.shares[kept] / self.shares[kept].sum(), self.label)


def row_weights(scenario: Scenario) -> np.ndarray:
    """Return the rows' weights on the user's scale. New rows of a weighted fit hold theirs in its column."""
    spec, new = scenario.spec, scenario.new
    kind = next((kind for kind in WEIGHTS if kind in spec.sample.extras), None)
    if kind is None or (new is None and spec.rows is not None):
        return np.ones(scenario.size)
    if new is None:
        return np.asarray(spec.sample.extras[kind], float)
    name, source = spec.sample.extra_columns.get(kind, kind), Source(new)
    if source.find(name) is None:
        if scenario.size == 1:
            return np.ones(1)
        raise DataError(
            f"The fit has {kind}, so new rows need theirs to be averaged or added up.",
            f"Give them a column {name!r}. To count them alike, write new.assign({name}=1)."
            if name.isidentifier()
            else f"Give them a column {name!r}, of ones to count them alike.",
        )
    raw = source.column(name)
    known = typed(raw[~is_missing(raw)], name)
    if known.dtype.kind not in "biuf" or not np.all((known >= 0) & np.isfinite(known)) or not known.any():
        raise DataError(f"The new rows' weights, {name!r}, must be finite numbers of 0 or more, not all 0.")
    return np.asarray(spread(known.astype(float), ~is_missing(raw)))


def averaged_rows(model: FittedModel, new: DataLike | None = None, by: Grouping = None) -> Scenario:
    """Return the rows that a mean is over.

    The fit's own stand for a population of groups, unless they are told apart `by` those. Predicted random
    effects are shrunk, so a mean at those would be biased.
    """
    named = [key for key in (by if isinstance(by, list | tuple) else [by]) if isinstance(key, str)]
    is_by_group = any(name in named for key in model.spec.random for name in key.block.variables)
    return Scenario(model if new is not None or is_by_group else over_all_groups(model), new)


def read_groups(scenario: Scenario, by: Grouping) -> tuple[list[Group], list[str]]:
    """Return the groups of the rows, and the names of what groups them."""
    spec, new = scenario.spec, scenario.new
    weights = row_weights(scenario)
    counted = np.flatnonzero(weights > 0)
    whole = Group(counted, weights[counted] / weights[counted].sum())
    if by is None:
        return [whole], []
    is_names = isinstance(by, list | tuple) and 0 < len(by) != scenario.size and isinstance(by[0], str)
    stated = as_list(by) if is_names else [by]
    keys = [
        spec.sample.align(key, "by") if new is None else pd.Series(Source(new).beside(key, "by"))
        for key in stated
    ]
    names = [key if isinstance(key, str) else "group" for key in stated]
    grouped = pd.Series(counted, counted).groupby([key.iloc[counted] for key in keys], observed=True)
    require_within("entries in a list", grouped.ngroups, remedy="Give by= a column with fewer values.")
    if not grouped.ngroups:
        raise DataError("by is missing in every row.")
    members = [(label, rows.to_numpy()) for label, rows in grouped]
    return [Group(rows, weights[rows] / weights[rows].sum(), label) for label, rows in members], names


def usable(
    scenario: Scenario, groups: Sequence[Group], complete: np.ndarray, for_all: bool = False
) -> list[Group]:
    """Return groups without their incomplete rows. A mean `for_all` of a fit's rows can spare none."""
    found = [group.among(complete) for group in groups]
    lost = sum(len(group.rows) - len(kept.rows) for group, kept in zip(groups, found))
    if lost and for_all and scenario.new is None:
        raise UnsupportedError(
            f"{lost:,} of the fit's rows lack a value that this needs, so a mean of the others would not be "
            "one for everyone.",
            "Give the rows to average over as new=, which leaves out any that are incomplete.",
        )
    if not any(len(group.rows) for group in found):
        raise DataError("No row has all of the values that this needs, so there is nothing to average.")
    return found


class Mean:
    """The estimand of a mean over a group of rows."""

    def __init__(self, model: FittedModel, of_rows: OfRows, group: Group, run: int = RUN) -> None:
        self.model, self.of_rows, self.group, self.run = model, of_rows, group, run
        self._runs, self._kept = list(slices(len(group.rows), run)), dict[int, tuple[Average, np.ndarray]]()

    def parts(self) -> Iterable[tuple[Average, np.ndarray]]:
        """Yield each run's part of the mean, and the row within the run that owns each of its values."""
        for number, run in enumerate(self._runs):
            if (part := self._kept.get(number)) is None:
                quantity, owners = self.of_rows(self.model, self.group.rows[run])
                part = Average(quantity, self.group.shares[run][owners]), owners
                if number < RUNS_KEPT:
                    self._kept[number] = part
            yield part

    def at(self, coefs: np.ndarray) -> np.ndarray:
        return np.sum([average.at(coefs) for average, _ in self.parts()], axis=0)

    @cached_property
    def line(self) -> Tangent:
        """Its value at the estimate, and its slopes there by all the coefficients."""
        coefs = self.model.coefs
        tangents = [average.tangent(coefs) for average, _ in self.parts()]
        value = np.sum([tangent.value for tangent in tangents], axis=0)
        return Tangent(value, np.sum([widest(tangent, len(coefs)) for tangent in tangents], axis=0))

    @cached_property
    def by_row(self) -> np.ndarray:
        """What is averaged, in each row of the group, at the estimate."""
        found = [
            np.bincount(owners, average.quantity.values(self.model.coefs), run.stop - run.start)
            for run, (average, owners) in zip(self._runs, self.parts())
        ]
        return np.concatenate(found)


class Scale(NamedTuple):
    """What is done to means before they are subtracted, with its slope. A ratio is a difference of logs."""

    link: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]


SCALES = {
    "difference": Scale(np.asarray, np.ones_like),
    "ratio": Scale(np.log, np.reciprocal),
    "odds_ratio": Scale(special.logit, lambda p: 1 / (p * (1 - p))),
}


@dataclass(frozen=True, eq=False)
class Contrast:
    """The estimand of a sum of means over one group, each on a `scale` and times its factor.

    Attributes
    ----------
    is_product : bool
        Whether it multiplies the coefficients of several responses, as a mediated effect does.
    """

    means: Sequence[Mean]
    factors: Sequence[float] = (1.0, -1.0)
    scale: Scale = SCALES["difference"]
    is_product: bool = False

    @quiet
    def at(self, coefs: np.ndarray) -> np.ndarray:
        if len(coefs) > 10 * PROBES and (straight := self._if_straight(coefs)) is not None:
            return straight
        terms = [factor * self.scale.link(mean.at(coefs)) for factor, mean in zip(self.factors, self.means)]
        return np.sum(terms, axis=0)

    def _if_straight(self, coefs: np.ndarray) -> np.ndarray | None:
        """Return its tangent's values in many draws, if they are its own in some and in the two extremes."""
        estimate = self.means[0].model.coefs
        line = self.tangent(estimate)
        values = line.value + (coefs - estimate) @ line.slopes.T
        probes = [values.argmin(), values.argmax(), *range(0, len(coefs), len(coefs) // PROBES)]
        return (
            values
            if np.abs(self.at(coefs[probes]) - values[probes]).max() < STRAIGHT * values.std()
            else None
        )

    @property
    @quiet
    def size(self) -> float:
        """The size of its largest term, which its rounding error goes with."""
        return max(abs(self.scale.link(mean.line.value).item()) for mean in self.means)

    def _by_means(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Return its change for a change in each mean, to first order."""
        terms = [
            factor * self.scale.slope(mean.line.value) * value
            for factor, mean, value in zip(self.factors, self.means, values)
        ]
        total = np.sum(terms, axis=0)
        # An offset's effect can owe nothing to the coefficients, and rounding must not pass for its error.
        return 0.0 * total if np.abs(total).max() < ROUNDING * np.abs(terms).max() else total

    @quiet
    def tangent(self, coefs: np.ndarray) -> Tangent:
        """Return its value and slopes at the model's estimate, which `coefs` must be."""
        terms = [factor * self.scale.link(mean.line.value) for factor, mean in zip(self.factors, self.means)]
        slopes = self._by_means([mean.line.slopes for mean in self.means])
        return Tangent(np.sum(terms, axis=0), slopes, exactly=lambda changes: self.at(coefs + changes))

    def by_response(self, tangent: Tangent) -> np.ndarray:
        """Split its slopes among the responses whose coefficients they are."""
        spec = self.means[0].model.spec
        parts = np.zeros((len(spec.responses), *tangent.slopes.shape))
        for j, part in enumerate(parts):
            for equation in spec.of_response(j):
                part[:, equation.columns] = tangent.slopes[:, equation.columns]
        return parts

    @quiet
    def pulls(self) -> np.ndarray:
        """Return how much each row of the group moves it by being among those that are averaged."""
        shares = self.means[0].group.shares
        values = self._by_means([mean.by_row for mean in self.means])
        sizes = max(np.abs(self.scale.slope(mean.line.value) * mean.by_row).max() for mean in self.means)
        return shares * (values - values @ shares) * (np.ptp(values) > ROUNDING * sizes)

    def of(self, variant: FittedModel) -> Contrast:
        """Return the same contrast in a variant of the model."""
        return replace(self, means=[Mean(variant, mean.of_rows, mean.group, mean.run) for mean in self.means])


class Population:
    """The error that a mean over a fit's rows has because those rows are a sample.

    `units` gives the independent unit of each row, unless each observation is one.
    """

    def __init__(self, model: FittedModel, units: np.ndarray | None) -> None:
        self.model, self.units = model, units

    def _by_unit(self, values: np.ndarray) -> np.ndarray:
        weights = self.model.spec.weights
        return values / np.sqrt(weights.copies) if self.units is None else np.bincount(self.units, values)

    @quiet
    def added_to(self, found: Interval, contrast: Contrast, alpha: float) -> Interval:
        """Return an interval that is for the population, given the one for these rows."""
        model, rows, own = self.model, contrast.means[0].group.rows, np.zeros(self.model.spec.nobs)
        own[rows] = contrast.pulls()
        if not own.any() or np.isnan(found.se).all():
            return found
        count = model.spec.weights.copies[rows].sum() if self.units is None else len(set(self.units[rows]))
        if count < 2:
            return found.withheld(np.ones(1, bool))
        # The treated are chosen by a response, so which rows are averaged goes with the coefficients' errors.
        pulls = model.equations.pull_on(contrast.tangent(model.coefs).slopes[0]) * model.spec.weights.per_row
        sampling, fitting = map(self._by_unit, (own, pulls))
        correlation = np.nan_to_num(sampling @ fitting / np.linalg.norm(sampling) / np.linalg.norm(fitting))
        se = np.linalg.norm(sampling) * np.sqrt(count / (count - 1))
        reach = se * critical_values(alpha, np.array([count - 1.0]))
        return widened(found, reach, se, correlation, critical_value(alpha))


class Measure(NamedTuple):
    """How contrasts get their intervals. Without a `population`, the rows that are averaged are fixed."""

    uncertainty: Uncertainty
    alpha: float
    population: Population | None = None

    def _under(self, source: Uncertainty, contrast: Contrast) -> Interval:
        if contrast.is_product:
            return source.of_products(contrast, contrast.by_response, self.alpha)
        return source.interval(contrast, self.alpha)

    def of(self, contrast: Contrast, uses_distribution: bool = True) -> Interval:
        """Return a contrast's interval. One that `uses_distribution` has the error of ranked residuals."""
        model = contrast.means[0].model
        if not len(contrast.means[0].group.rows):
            return Interval(*np.full((len(Interval._fields), 1), np.nan))
        found = spanning([self._under(source, contrast) for source in self.uncertainty.for_average(contrast)])
        if uses_distribution and any(margin.ranked for margin in model.spec.margins):
            found = with_residual_error(
                found,
                model,
                lambda variant: contrast.of(variant).at(variant.coefs[None])[0],
                self.alpha,
                size=contrast.size,
            )
        return found if self.population is None else self.population.added_to(found, contrast, self.alpha)


@quiet
def exponentiated(found: Interval) -> Interval:
    """Return the interval of a ratio, given that of its logarithm. The p-value is then for a ratio of one."""
    estimate, lower, upper = np.exp([found.estimate, found.lower, found.upper])
    return Interval(estimate, estimate * found.se, lower, upper, found.pvalue)


def estimate_table(
    rows: Sequence[Labelled],
    names: Sequence[str],
    columns: Sequence[str] = ESTIMATE_COLUMNS,
) -> pd.DataFrame:
    """Return a table of labelled intervals, with a level of the index for each of `names`."""
    index: pd.Index = pd.MultiIndex.from_tuples([label for label, _ in rows], names=names)
    index = index if len(names) > 1 else index.get_level_values(0)
    return Interval.joined([interval for _, interval in rows]).frame(index, columns)
