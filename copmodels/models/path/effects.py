"""The effects and routes of a path model, with intervals by the delta method or by bootstrap."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from copmodels.engine.newton import Status
from copmodels.errors import InputError, choose
from copmodels.inference.bootstrap import Scheme, percentile_ends, percentile_pvalues, refit_replicates
from copmodels.models.frames import ResultFrame
from copmodels.models.path import routes as path_effects
from copmodels.models.path.fit import PathFit
from copmodels.models.path.prediction import as_list
from copmodels.models.path.specification import Derived
from copmodels.models.path.summary import effect_notes, effects_frame, route_notes
from copmodels.models.resampled import Bootstrap
from copmodels.repetition import Repetition


class Effects:
    """The decomposition of each correlation, with uncertainty by `_derived`."""

    _fit: PathFit
    _method = "Intervals and p-values are by the delta method."

    def _derived(self, function: Derived, index: pd.Index, alpha: float) -> pd.DataFrame:
        return self._fit.delta_table(function, index, alpha)

    def effects(self, response: str | None = None) -> ResultFrame:
        """Split each variable's correlation with a response into its parts.

        Parameters
        ----------
        response : str, optional
            By default, the last response that is not a regressor of another.

        Returns
        -------
        DataFrame
            A row for each variable that the response does not lead to. ``direct`` is the path, ``mediated``
            runs along the arrows, ``correlated`` runs through correlated or common causes, ``indirect`` is
            the sum of those two, and ``total`` is the implied correlation. If the response has a mediator,
            ``directed`` is direct plus mediated.
        """
        v = self._fit.spec.response(response)
        frame = effects_frame(self._fit, v)
        return ResultFrame.of(frame, f"Effects on {self._fit.spec.responses[v]}", effect_notes(list(frame)))

    def effect_intervals(self, response: str | None = None, alpha: float = 0.05) -> ResultFrame:
        """Return each entry of `effects` with its standard error, p-value and interval.

        Parameters
        ----------
        response : str, optional
        alpha : float

        Returns
        -------
        DataFrame
            Indexed by source and effect. An effect that the diagram fixes at zero has no p-value.
        """
        spec, points = self._fit.spec, self.effects(response)
        index = pd.MultiIndex.from_product([points.index, points.columns], names=["source", "effect"])
        table = self._derived(
            path_effects.effects_function(spec.structure, spec.response(response)), index, alpha
        )
        return ResultFrame.of(table, points.title, [*points.notes, self._method])

    def paths(
        self, response: str | None = None, source: str | None = None, kind: Any = None, alpha: float = 0.05
    ) -> ResultFrame:
        """List the routes into a response. Those from one source add up to its total effect.

        Parameters
        ----------
        response : str, optional
            As in `effects`.
        source : str, optional
            By default, every row of `effects`.
        kind : {"direct", "mediated", "correlated"} or a list of them, optional
        alpha : float

        Returns
        -------
        DataFrame
            A row for each route, named as in ``x -> m -> y``, ``m <- x -> y`` or ``x <-> z -> y``, with its
            source, its kind, the product of its coefficients, and that product's error, p-value and interval.
        """
        spec = self._fit.spec
        v, names = spec.response(response), spec.responses
        sources = path_effects.sources_of(spec.structure, v)
        if source is not None:
            if spec.variable(source) not in sources:
                raise InputError(
                    f"{source!r} is no source of {names[v]!r}: it is that response, or follows it."
                )
            sources = [spec.variable(source)]
        asked = path_effects.KINDS if kind is None else as_list(kind)
        kinds = [choose("kind of route", name, path_effects.KINDS) for name in asked]
        routes = path_effects.find_routes(spec.structure, sources, v, kinds)
        index = pd.Index([route.label(names) for route in routes], name="route")
        table = self._derived(path_effects.routes_function(spec.structure, routes), index, alpha)
        table.insert(0, "source", [names[route.back[0]] for route in routes])
        table.insert(1, "kind", [route.kind for route in routes])
        return ResultFrame.of(
            table, f"Routes to {names[v]}", [*route_notes(spec.structure, routes), self._method]
        )


class PathBootstrap(Effects, Bootstrap):
    """A bootstrap of a path model. Its `effect_intervals` and `paths` are by percentiles."""

    def __init__(self, fit: PathFit, params: pd.Series, scheme: Scheme, repetition: Repetition) -> None:
        spec, (coefs, status) = fit.spec, refit_replicates(fit, scheme, repetition)
        kept = status <= Status.BOUNDARY
        coefs[~kept] = fit.coefs
        pulls = partial(fit.shown_pulls, scheme.units is not None)
        super().__init__(params, spec.shown(coefs), status, scheme, pulls)
        self._fit, self._correlations = fit, spec.correlations(coefs[kept])
        self._method = (
            f"Intervals and p-values are percentiles of {kept.sum()} {scheme.kind} bootstrap replicates."
        )

    def _derived(self, function: Derived, index: pd.Index, alpha: float) -> pd.DataFrame:
        estimate, draws = function(self._fit.correlation[None])[0], function(self._correlations)
        lower, upper = percentile_ends(estimate, draws, alpha).reshape(-1, 2).T
        pvalue = np.where(draws.any(axis=0), percentile_pvalues(draws), np.nan)
        columns = {"estimate": estimate, "se": draws.std(axis=0, ddof=1), "pvalue": pvalue}
        return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index)
