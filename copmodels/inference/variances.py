"""The random effects of a fit, and their standard deviations and correlations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import Names, as_list, checked_level
from copmodels.engine.levels import Effect
from copmodels.engine.matrices import quadratic_forms
from copmodels.errors import UnsupportedError, choose
from copmodels.fitted.coefficients import Coefficients
from copmodels.fitted.equations import RandomKey
from copmodels.fitted.fit import Fit
from copmodels.fitted.grouped_fit import MixedFit
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import INTERVAL_COLUMNS, Draws, Interval, critical_values
from copmodels.numerics.branches import quiet

# A standard deviation under this many of its own standard errors is at zero.
AT_ZERO = 0.1


class Component(NamedTuple):
    """One named effect, whose loadings on the `sources` are `slopes` times the coefficients at `columns`."""

    key: RandomKey
    number: int
    sources: list[Effect]
    columns: np.ndarray
    slopes: np.ndarray

    @property
    def term(self) -> str:
        return self.key.block.design.names[self.number]

    @property
    def name(self) -> str:
        return f"{self.key.label}:sd({self.term} | {self.key.block.grouping})"

    def loadings(self, coefs: np.ndarray) -> np.ndarray:
        """Return them for a batch of all the coefficients."""
        return coefs[:, self.columns] @ self.slopes.T


def random_keys(spec: Specification, terms: Names = None) -> list[RandomKey]:
    """Return the ``re()`` terms that a user names; by default, all."""
    if not (keys := {key.name: key for key in spec.random}):
        raise UnsupportedError("The model has no random effects. Write one as re(g).")
    return (
        list(keys.values())
        if terms is None
        else [keys[choose("term", name, keys)] for name in as_list(terms)]
    )


def components_of(spec: Specification) -> list[Component]:
    """Return every named effect."""
    found = []
    for key in random_keys(spec):
        sources, columns = [*key.earlier, *key.effects], np.arange(key.loadings.start, key.loadings.stop)
        for number, named in enumerate(key.block.design.transform):
            slopes = np.zeros((len(sources), len(columns)))
            for k, (effect, source) in enumerate(key.pairs):
                slopes[sources.index(source), k] = named[key.effects.index(effect)]
            found.append(Component(key, number, sources, columns, slopes))
    return found


def _correlated(components: Sequence[Component]) -> Iterator[tuple[str, Component, Component]]:
    for one, two in combinations(components, 2):
        grouping = one.key.block.grouping
        if one.key is two.key:
            yield f"{one.key.label}:cor({one.term}, {two.term} | {grouping})", one, two
        elif one.sources[0] == two.sources[0]:
            yield f"cor({one.key.label}:{one.term}, {two.key.label}:{two.term} | {grouping})", one, two


def _correlation(one: Component, two: Component, coefs: np.ndarray) -> np.ndarray:
    first, second = one.loadings(coefs), two.loadings(coefs)
    shared = (first * second[:, : first.shape[1]]).sum(axis=1)
    return np.clip(shared / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1), -1.0, 1.0)


def _level_information(fit: Fit, component: Component) -> np.ndarray:
    """Return what each level's rows say of its effect, if all else were known."""
    key, number = component.key, component.key.effects[0].equation
    stage = next(
        stage for stage in fit.equations.stages if stage.numbers.start <= number < stage.numbers.stop
    )
    curvature = -stage.objective(fit.at).curvatures(fit.coefs[stage.block], number - stage.numbers.start)
    held = (
        curvature
        * fit.spec.weights.per_row
        * fit.spec.used(key.block.design.matrix[:, component.number]) ** 2
    )
    return np.maximum(np.bincount(fit.spec.used(key.block.codes), np.nan_to_num(held)), 1e-100)


def _variance_error(fit: Fit, component: Component) -> tuple[float, float, bool]:
    """Return a variance, its error by the delta method, and whether it is at zero."""
    (loadings,) = component.loadings(fit.coefs[None])
    cov = component.slopes @ np.asarray(fit.cov[component.columns][:, component.columns]) @ component.slopes.T
    variance, error = loadings @ loadings, 2 * np.sqrt(abs(loadings @ cov @ loadings))
    return variance, error, bool(2 * variance <= AT_ZERO * error)


def at_zero(fit: Fit) -> list[str]:
    """Return the names of the standard deviations that are estimated as zero."""
    return [component.name for component in components_of(fit.spec) if _variance_error(fit, component)[2]]


def _deviation(fit: Fit, component: Component, alpha: float) -> Interval:
    """Return a standard deviation's interval.

    As in the analysis of variance, the variance plus the noise of a level's own estimate is taken for a
    multiple of a chi-square, here with Satterthwaite's degrees of freedom.
    """
    variance, error, is_zero = _variance_error(fit, component)
    precisions = 1 / (variance + 1 / _level_information(fit, component))
    squares = precisions @ precisions
    # At zero the variance has no slope in its root, so the expected information stands in.
    error = max(error, np.sqrt(2 / squares) * is_zero)
    own = [key.equation == component.key.label and key.is_readable for key in fit.keys]
    between = fit.estimates.df[own].min(initial=np.inf)
    df = max(min(precisions.sum() ** 2 / squares - 1, between), 2 * (variance / error) ** 2, 1.0)
    total = error * np.sqrt(df / 2)
    ends = variance + total * (df / special.chdtri(df, [alpha / 2, 1 - alpha / 2]) - 1)
    deviation, se = (0.0, np.nan) if is_zero else (np.sqrt(variance), error / np.sqrt(4 * variance))
    return Interval(*np.array([deviation, se, *np.sqrt(np.maximum(ends, 0.0)), np.nan])[:, None])


def _correlation_interval(fit: Fit, one: Component, two: Component, alpha: float) -> Interval:
    """Return a correlation's interval, on Fisher's scale."""
    columns = np.union1d(one.columns, two.columns)
    cov = np.asarray(fit.cov[columns][:, columns])
    steps, moved = 1e-4 * np.sqrt(np.diag(cov)), np.tile(fit.coefs[: columns[-1] + 1], (2, len(columns), 1))
    moved[:, np.arange(len(columns)), columns] += [steps, -steps]
    value = _correlation(one, two, fit.coefs[None])
    slopes = (_correlation(one, two, moved[0]) - _correlation(one, two, moved[1])) / (2 * steps)
    se = np.sqrt(quadratic_forms(slopes[None], cov))
    reach = critical_values(alpha, np.array([max(one.key.block.count - 2.0, 1.0)])) * se / (1 - value**2)
    lower, upper = np.tanh(np.arctanh(value) + np.array([-reach, reach]))
    if _variance_error(fit, one)[2] or _variance_error(fit, two)[2]:
        value = se = np.full(1, np.nan)
    is_open = np.isnan(value + lower + upper)
    return Interval(
        value, se, np.where(is_open, -1.0, lower), np.where(is_open, 1.0, upper), np.full(1, np.nan)
    )


@quiet
def variance_components(fit: Fit, alpha: float, draws: Draws | None = None) -> pd.DataFrame:
    """Return the effects' standard deviations and correlations, with the fit's intervals or the draws'."""
    components = components_of(fit.spec)
    pairs = list(_correlated(components))
    names = [*(component.name for component in components), *(name for name, _, _ in pairs)]
    checked_level(alpha, "alpha")
    found = Interval.joined(
        [_deviation(fit, component, alpha) for component in components]
        + [_correlation_interval(fit, one, two, alpha) for _, one, two in pairs]
    )
    if draws is not None:
        values = [np.linalg.norm(component.loadings(draws.draws), axis=1) for component in components]
        values += [_correlation(one, two, draws.draws) for _, one, two in pairs]
        found = draws.about(found.estimate, np.column_stack(values), alpha)
    is_doubted = not fit.converged or (isinstance(fit, MixedFit) and bool(fit.equations.misintegrated))
    return found.withheld(np.full(len(names), is_doubted)).frame(names, INTERVAL_COLUMNS)


def effect_tables(
    estimates: Coefficients, keys: Sequence[RandomKey], alpha: float
) -> Iterator[tuple[RandomKey, str, pd.DataFrame]]:
    """Yield each term's effects in turn, as a table by level."""
    frame = estimates.frame(alpha)[INTERVAL_COLUMNS]
    for key in keys:
        for number, name in enumerate(key.block.design.names):
            start = key.start + number * key.block.count
            yield (
                key,
                name,
                frame.iloc[start : start + key.block.count].set_axis(key.block.levels.to_flat_index()),
            )


def random_effects(fit: Fit, terms: Names, alpha: float) -> pd.DataFrame:
    """Return each level's predicted effects, with their errors and intervals."""
    tables = {
        (key.name, name): table
        for key, name, table in effect_tables(fit.estimates, random_keys(fit.spec, terms), alpha)
    }
    levels = pd.Index([level for table in tables.values() for level in table.index], tupleize_cols=False)
    outer = [np.repeat(part, list(map(len, tables.values()))) for part in zip(*tables)]
    index = pd.MultiIndex.from_arrays([*outer, levels], names=["term", "effect", "level"])
    return pd.DataFrame(np.vstack(list(tables.values())), index, INTERVAL_COLUMNS)
