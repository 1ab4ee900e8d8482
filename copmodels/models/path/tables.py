"""A fit's coefficients, effects and routes as frames, overall or at given values of its moderators."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from copmodels.arguments import as_list
from copmodels.errors import InputError
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.uncertainty import Uncertainty
from copmodels.models.path.fit import PathFit
from copmodels.models.path.routes import (
    DIRECTED,
    Route,
    effect_names,
    effects_function,
    indices_function,
    routes_function,
    sources_of,
)
from copmodels.models.path.specification import PathSpecification, is_normal
from copmodels.models.path.system import Derived, Point, System
from copmodels.sizes import require_within

At: TypeAlias = Mapping[str, object] | None
"""By moderator, a value or several."""
# A numeric moderator is probed at these quantiles, which are a standard deviation apart if it is normal.
PROBED = (0.16, 0.5, 0.84)


def moderators_of(spec: PathSpecification) -> list[int]:
    """Return the columns that are factors of a product."""
    return sorted({base for v in spec.structure.products for base in spec.structure.bases(v)})


def moderator_name(spec: PathSpecification, v: int) -> str:
    """Return what `at` calls a column: the column of the data, if it reads just one."""
    reads = spec.reads(v)
    return reads[0] if len(reads) == 1 else spec.structure.names[v]


def _as_given(spec: PathSpecification, v: int) -> pd.Series:
    """Return a moderator's values as `at` takes them."""
    return spec.frame[reads[0]] if len(reads := spec.reads(v)) == 1 else pd.Series(spec.values(v))


def takes_any_value(spec: PathSpecification, v: int) -> bool:
    """Tell whether a moderator is a measurement, rather than labels or a dummy."""
    column, factor = _as_given(spec, v), spec.sample.factor(spec.structure.terms[v][0])
    return column.dtype.kind in "iuf" and factor.levels is None and column.nunique() > 2


def usual_values(spec: PathSpecification, v: int, levels: Sequence[float] = PROBED) -> list[Hashable]:
    """Return a moderator's quantiles at some levels, or else one value for each of its own levels."""
    column = _as_given(spec, v)
    seen = column.notna().to_numpy()
    if not takes_any_value(spec, v):
        codes = spec.sample.factor(spec.structure.terms[v][0]).values[seen]
        return column[seen].iloc[np.unique(codes, return_index=True, axis=0)[1]].tolist()
    found = np.quantile(column[seen], levels, weights=spec.weights.per_row[seen], method="inverted_cdf")
    return np.unique(found).tolist()


def _held(fit: PathFit, name: str, values: list[object]) -> dict[int, np.ndarray]:
    """Return the columns that a moderator's values set."""
    spec, moderators = fit.spec, moderators_of(fit.spec)
    if any(spec.reads(v) == (name,) for v in moderators):
        found = {v: spec.values(v, {name: values}) for v in moderators if spec.reads(v) == (name,)}
    elif (columns := spec.named(name))[0] not in moderators:
        known = ", ".join(dict.fromkeys(repr(moderator_name(spec, v)) for v in moderators))
        raise InputError(
            f"{name!r} is in no product, so no effect varies with it.",
            f"at= takes {known}." if known else "Write a moderator into the formula, as in 'm ~ x * w'.",
        )
    elif len(columns) > 1:
        raise InputError(f"{name!r} has several columns. Give at= the column of the data that it reads.")
    else:
        found = {columns[0]: pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float)}
    if not values or not np.isfinite(list(found.values())).all():
        raise InputError(f"at= needs one or more values of {name!r}, none of them missing.")
    return {v: fit.scores_of(v, column) for v, column in found.items()}


class Points(NamedTuple):
    """Every combination of some moderators' `values`, and the columns that each `holds`."""

    values: dict[str, list[object]]
    holds: list[Point]

    @classmethod
    def read(cls, fit: PathFit, at: At) -> Points:
        if not isinstance(at, Mapping | None):
            raise InputError("at is a dict from a moderator to its values, such as {'w': [-1, 0, 1]}.")
        values = {
            str(name): pd.Series(as_list(given), dtype=object).unique().tolist()
            for name, given in (at or {}).items()
        }
        require_within("entries in a list", *map(len, values.values()), 1)
        columns = [_held(fit, name, given) for name, given in values.items()]
        holds: list[Point] = [
            {v: column[i] for held, i in zip(columns, places) for v, column in held.items()}
            for places in product(*(range(len(given)) for given in values.values()))
        ]
        return cls(values, holds)

    def labels(self, **levels: Sequence[Hashable]) -> pd.Index:
        """Return the index of some levels, and then of the points."""
        if len(levels) == 1 and not self.values:
            return pd.Index(*levels.values(), name=next(iter(levels)))
        # Codes that are in order spare users pandas' warning of an index that is not sorted.
        every = [*levels.values(), *self.values.values()]
        codes = np.indices([len(level) for level in every]).reshape(len(every), -1)
        return pd.MultiIndex(list(map(list, every)), codes, names=[*levels, *self.values])


class Tables(NamedTuple):
    """The frames of a fit, with intervals from one source."""

    fit: PathFit
    uncertainty: Uncertainty

    def _frame(self, function: Derived, alpha: float, index: pd.Index) -> pd.DataFrame:
        return self.fit.derived(function, alpha, self.uncertainty).frame(index)

    def _with_products(
        self, function: Derived, alpha: float, index: pd.Index, are_products: np.ndarray, standardized: bool
    ) -> pd.DataFrame:
        """Return a frame in which some values multiply the paths of several equations."""
        spec = self.fit.spec

        def by_equation(tangent: Tangent) -> np.ndarray:
            paths = spec.estimand(lambda coefs: spec.systems(coefs).coefficients(standardized))
            slopes = np.nan_to_num(paths.tangent(self.fit.coefs).slopes)
            rates = np.nan_to_num(tangent.slopes) @ np.linalg.pinv(slopes, 1e-9) * are_products[:, None]
            equations = np.array([key.equation for key in spec.structure.keys])
            return np.array([rates * (equations == name) @ slopes for name in dict.fromkeys(equations)])

        estimand = spec.estimand(lambda coefs: function(spec.systems(coefs)))
        return self.uncertainty.of_products(estimand, by_equation, alpha).frame(index)

    def coefficients(self, standardized: bool, alpha: float) -> pd.DataFrame:
        """Return the paths and correlations; if unstandardised, also the intercepts of normal responses."""
        spec, structure = self.fit.spec, self.fit.spec.structure
        linear = [
            v for v in structure.responses if is_normal(spec.margins[spec.places[v]]) and not standardized
        ]
        names = [*(key.name for key in structure.keys), *(f"{structure.names[v]}:Intercept" for v in linear)]

        def values(system: System) -> np.ndarray:
            return np.hstack([system.coefficients(standardized), system.intercepts()[:, linear]])

        return self._frame(values, alpha, pd.Index(names))

    def _effects(
        self, response: int, standardized: bool, points: Points
    ) -> tuple[Derived, list[str], list[str]]:
        structure = self.fit.spec.structure
        names = list(DIRECTED) if points.values else effect_names(structure, response)
        function = effects_function(structure, response, names, standardized, points.holds)
        return function, [structure.names[v] for v in sources_of(structure, response)], names

    def effects(self, response: int, standardized: bool = True, at: At = None) -> pd.DataFrame:
        """Return the effects on a response, with a row for each source and point."""
        points = Points.read(self.fit, at)
        function, sources, names = self._effects(response, standardized, points)
        values = function(self.fit.system).reshape(len(sources), len(names), -1).swapaxes(1, 2)
        index = points.labels(source=sources) if points.values else pd.Index(sources)
        return pd.DataFrame(values.reshape(-1, len(names)), index, names)

    def effect_intervals(
        self, response: int, alpha: float, standardized: bool = True, at: At = None, only: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Return a row for each entry of `effects`, or of `only` some sources', with its interval."""
        points = Points.read(self.fit, at)
        function, sources, names = self._effects(response, standardized, points)
        index = points.labels(source=sources, effect=names)
        kept = index.isin(only or sources, level="source")
        are_products = index[kept].isin(["mediated", "correlated", "indirect"], level="effect")
        return self._with_products(
            lambda system: function(system)[:, kept], alpha, index[kept], are_products, standardized
        )

    def routes(
        self, routes: Sequence[Route], alpha: float, standardized: bool = True, at: At = None
    ) -> pd.DataFrame:
        """Return a row for each route and point, with its source, its kind, and its product."""
        points, names = Points.read(self.fit, at), self.fit.spec.structure.names
        index = points.labels(route=[route.label(names) for route in routes])
        kinds = [route.kind for route in routes for _ in points.holds]
        function = routes_function(routes, standardized, points.holds)
        are_products = np.array([kind != "direct" for kind in kinds], bool)
        frame = self._with_products(function, alpha, index, are_products, standardized)
        frame.insert(0, "source", [names[route.back[0]] for route in routes for _ in points.holds])
        frame.insert(1, "kind", kinds)
        return frame

    def indices(
        self, pairs: Sequence[tuple[Route, int]], alpha: float, standardized: bool = True
    ) -> pd.DataFrame:
        """Return the slope of each route's product by its moderator."""
        spec, names = self.fit.spec, self.fit.spec.structure.names
        seen = {v: np.unique(spec.values(v)) for _, v in pairs if v in spec.structure.covariates}
        middles = {v: values.mean() for v, values in seen.items() if len(values) == 2}
        rows = [[route.label(names) for route, _ in pairs], [names[v] for _, v in pairs]]
        index = pd.MultiIndex.from_arrays(rows, names=["route", "moderator"])
        function = indices_function(pairs, standardized, middles)
        return self._with_products(function, alpha, index, np.ones(len(pairs), bool), standardized)
