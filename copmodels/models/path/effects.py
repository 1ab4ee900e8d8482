"""The effects and routes of a path model, with intervals by the delta method or by bootstrap."""

import pandas as pd

from copmodels.arguments import Names, as_list
from copmodels.calls import checked_methods
from copmodels.errors import InputError, choose
from copmodels.fitted.uncertainty import Uncertainty
from copmodels.inference.bootstrap import Replicates
from copmodels.models.frames import ResultFrame
from copmodels.models.path.fit import PathFit
from copmodels.models.path.routes import KINDS, find_routes, sources_of
from copmodels.models.path.summary import effect_notes, interval_note, route_notes
from copmodels.models.resampled import Bootstrap


@checked_methods
class Effects:
    """The decomposition of each correlation, with intervals."""

    _fit: PathFit

    @property
    def _replicates(self) -> Replicates | None:
        """The bootstrap that gives the intervals, unless the delta method does."""
        return None

    def _titled(self, table: pd.DataFrame, title: str, notes: list[str]) -> ResultFrame:
        if self._replicates:
            table = table.drop(columns="statistic")
        return ResultFrame.of(table, title, [*notes, interval_note(self._replicates)])

    @property
    def _uncertainty(self) -> Uncertainty:
        return self._replicates.uncertainty if self._replicates else self._fit.uncertainty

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
        frame = self._fit.effects(v)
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
        points = self.effects(response)
        table = self._fit.effect_intervals(self._fit.spec.response(response), self._uncertainty, alpha)
        return self._titled(table, points.title, list(points.notes))

    def paths(
        self, response: str | None = None, source: str | None = None, kind: Names = None, alpha: float = 0.05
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
        sources = sources_of(spec.structure, v)
        if source is not None:
            if spec.variable(source) not in sources:
                raise InputError(
                    f"{source!r} is no source of {names[v]!r}: it is that response, or follows it."
                )
            sources = [spec.variable(source)]
        asked = KINDS if kind is None else as_list(kind)
        kinds = [choose("kind of route", name, KINDS) for name in asked]
        routes = find_routes(spec.structure, sources, v, kinds)
        table = self._fit.route_intervals(routes, self._uncertainty, alpha)
        table.insert(0, "source", [names[route.back[0]] for route in routes])
        table.insert(1, "kind", [route.kind for route in routes])
        return self._titled(table, f"Routes to {names[v]}", route_notes(spec.structure, routes))


class PathBootstrap(Effects, Bootstrap):
    """A bootstrap of a path model. Its `effect_intervals` and `paths` are by percentiles."""

    _fit: PathFit

    @property
    def _replicates(self) -> Replicates:
        return self
