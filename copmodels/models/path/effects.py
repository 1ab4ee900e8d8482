"""The effects and routes of a path model, with intervals by the delta method or by bootstrap."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Generic, NoReturn, cast

import pandas as pd

from copmodels.arguments import Names, Seed, as_list, checked_flag
from copmodels.calls import checked_methods
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.fit import AnyFit, Fit
from copmodels.fitted.uncertainty import Uncertainty
from copmodels.inference.bootstrap import Replicates
from copmodels.inference.schemes import Parametric, read_scheme, resampling
from copmodels.models.base import ByRow
from copmodels.models.frames import ResultFrame
from copmodels.models.path import notes
from copmodels.models.path.fit import PathFit
from copmodels.models.path.groups import GroupedFit, parts_of
from copmodels.models.path.routes import KINDS, Route, find_routes, is_focal, moderated, sources_of
from copmodels.models.path.specification import PathSpecification
from copmodels.models.path.tables import At, Tables
from copmodels.models.resampled import Bootstrap
from copmodels.repetition import Repetition
from copmodels.reporting.document import Table
from copmodels.reporting.labels import GivenLabels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class EffectsFrame(ResultFrame):
    """A frame of effects. As a formatted table it leads with the directed ones, under headers in full."""

    _metadata = [*ResultFrame._metadata, "printed_notes", "effect_names"]
    printed_notes: Sequence[str] = ()
    effect_names: Sequence[str] = ()

    def summary(self) -> Table:
        """Return a formatted table, with ``to_latex``, ``to_html`` and ``save``."""
        table = replace(super().summary(), notes=self.printed_notes)
        if "effect" not in self.index.names:
            headers = notes.effect_headers(list(self.columns))
            return replace(table, frame=table.frame[list(headers)], headers=headers)
        return replace(table, frame=notes.with_effect_headers(table.frame, self.effect_names))


def _routes(
    spec: PathSpecification, response: str | None, source: str | None, kinds: Sequence[str]
) -> list[Route]:
    structure, v = spec.structure, spec.response(response)
    sources = sources_of(structure, v)
    if source is not None:
        if not set(spec.named(source)) <= set(sources):
            raise InputError(
                f"{source!r} is no source of {structure.names[v]!r}: it is that response, or follows it."
            )
        sources = spec.named(source)
    return find_routes(structure, sources, v, kinds)


@checked_methods
class Effects(Generic[AnyFit]):
    """The paths, and what they add up to, with intervals. Under ``by=`` each table has a part per group."""

    _fit: AnyFit

    @property
    def _replicates(self) -> Replicates | None:
        """The bootstrap that gives the intervals, unless the delta method does."""
        return None

    @property
    def _uncertainty(self) -> Uncertainty:
        return self._replicates.uncertainty if self._replicates else self._fit.uncertainty

    @property
    def _parts(self) -> Mapping[Hashable, Tables]:
        return parts_of(self._fit, self._uncertainty)

    @property
    def _spec(self) -> PathSpecification:
        return next(iter(self._parts.values())).fit.spec

    def _stacked(self, make: Callable[[Tables], pd.DataFrame]) -> pd.DataFrame:
        frames = {level: make(part) for level, part in self._parts.items()}
        frame = frames[None] if None in frames else pd.concat(frames, names=["group"])
        return frame.drop(columns="statistic", errors="ignore") if self._replicates else frame

    def _scale_notes(self, standardized: bool, at: At) -> list[str]:
        found = [] if checked_flag(standardized, "standardized") else notes.unit_notes(self._spec)
        return [*found, *notes.moderation_notes(self._spec.structure, bool(at))]

    def _name(self, response: str | None) -> str:
        return self._spec.structure.names[self._spec.response(response)]

    def coefficients(self, *, standardized: bool = True, alpha: float = 0.05) -> ResultFrame:
        """Return the coefficient of each term, and each correlation, with its error, p-value and interval.

        Parameters
        ----------
        standardized : bool
            If False, covariates and variables with normal margins are in their own units, and the
            intercepts of those are added.
        alpha : float
        """
        told = [] if checked_flag(standardized, "standardized") else notes.unit_notes(self._spec)
        frame = self._stacked(lambda part: part.coefficients(standardized, alpha))
        title = f"{'Standardised' if standardized else 'Unstandardised'} paths"
        return ResultFrame.of(frame, title, [*told, notes.interval_note(self._replicates)])

    def _of_effects(
        self, frame: pd.DataFrame, response: str | None, standardized: bool, more: list[str]
    ) -> ResultFrame:
        names = list(frame.index.unique("effect") if "effect" in frame.index.names else frame.columns)
        title = f"{'Standardised' if standardized else 'Unstandardised'} effects on {self._name(response)}"
        result = EffectsFrame.of(frame, title, [*notes.column_notes(names), *more])
        result.printed_notes, result.effect_names = [*notes.effect_notes(names, standardized), *more], names
        return result

    def effects(
        self, response: str | None = None, *, standardized: bool = True, at: At = None
    ) -> ResultFrame:
        """Split each variable's association with a response into its parts.

        Parameters
        ----------
        response : str, optional
            By default, the last response that is not a regressor of another.
        standardized : bool
            If False, covariates and variables with normal margins are in their own units.
        at : dict, optional
            Values of moderators, such as ``{"w": [-1, 0, 1]}``. Other moderators are at their means.

        Returns
        -------
        DataFrame
            A row for each variable that the response does not lead to. ``direct`` is the path, ``mediated``
            runs along the arrows, ``correlated`` runs through correlated or common causes, ``indirect`` is
            the sum of those two, and ``total`` is the implied correlation. If the response has a mediator,
            ``directed`` is direct plus mediated. With `at` there is a row for each value too, and the
            columns are ``direct``, ``mediated`` and ``directed``.
        """
        more = self._scale_notes(standardized, at)
        frame = self._stacked(lambda part: part.effects(part.fit.spec.response(response), standardized, at))
        return self._of_effects(frame, response, standardized, more)

    def effect_intervals(
        self, response: str | None = None, alpha: float = 0.05, *, standardized: bool = True, at: At = None
    ) -> ResultFrame:
        """Return each entry of `effects` with its standard error, p-value and interval.

        Parameters
        ----------
        response, standardized, at : optional
            As in `effects`.
        alpha : float

        Returns
        -------
        DataFrame
            Indexed by source, effect and any moderators. An effect that the diagram fixes at zero has no
            p-value.
        """
        more = [*self._scale_notes(standardized, at), notes.interval_note(self._replicates)]
        frame = self._stacked(
            lambda part: part.effect_intervals(part.fit.spec.response(response), alpha, standardized, at)
        )
        return self._of_effects(frame, response, standardized, more)

    def paths(
        self,
        response: str | None = None,
        source: str | None = None,
        kind: Names = None,
        alpha: float = 0.05,
        *,
        standardized: bool = True,
        at: At = None,
    ) -> ResultFrame:
        """List the routes into a response. Without products, those of a source add up to its ``total``.

        Parameters
        ----------
        response, standardized, at : optional
            As in `effects`.
        source : str, optional
            By default, every row of `effects`.
        kind : {"direct", "mediated", "correlated"} or a list of them, optional
            By default all of them or, with `at`, the first two.
        alpha : float

        Returns
        -------
        DataFrame
            A row for each route, named as in ``x -> m -> y``, ``m <- x -> y`` or ``x <-> z -> y``, with its
            source, its kind, the product of its coefficients, and that product's error, p-value and interval.
        """
        offered, told = KINDS[:2] if at else KINDS, self._scale_notes(standardized, at)
        kinds = [
            choose("kind of route", name, offered) for name in (offered if kind is None else as_list(kind))
        ]
        told += notes.route_notes(self._spec.structure, _routes(self._spec, response, source, kinds))
        frame = self._stacked(
            lambda part: part.routes(_routes(part.fit.spec, response, source, kinds), alpha, standardized, at)
        )
        return ResultFrame.of(
            frame, f"Routes to {self._name(response)}", [*told, notes.interval_note(self._replicates)]
        )

    def moderated_mediation(
        self,
        response: str | None = None,
        source: str | None = None,
        alpha: float = 0.05,
        *,
        standardized: bool = True,
    ) -> ResultFrame:
        """Return the index of moderated mediation (Hayes 2015) of each moderated route through a mediator.

        It is the slope of the route's product by the moderator, or their contrast if that has two values.
        Where a moderator acts on two arrows of one route, the slope is that at its mean. In ``x * w``, w is
        taken for the moderator, unless `source` names it.

        Parameters
        ----------
        response, source, standardized : optional
            As in `paths`. A standardised index is for each standard deviation of the moderator.
        alpha : float

        Returns
        -------
        DataFrame
            Indexed by route and moderator.
        """
        told = [] if checked_flag(standardized, "standardized") else notes.unit_notes(self._spec)

        def pairs(spec: PathSpecification) -> list[tuple[Route, int]]:
            found = moderated(spec.structure, _routes(spec, response, source, ["mediated"]))
            return [pair for pair in found if source is not None or is_focal(spec.structure, *pair)]

        if not pairs(self._spec):
            raise UnsupportedError(
                f"No mediated route to {self._name(response)!r} is moderated.",
                "Write a moderator into the formula, as in 'm ~ x * w | y ~ m + x'.",
            )
        frame = self._stacked(lambda part: part.indices(pairs(part.fit.spec), alpha, standardized))
        told = [notes.INDEX.format("standard deviation" if standardized else "unit"), *told]
        return ResultFrame.of(
            frame, "Index of moderated mediation", [*told, notes.interval_note(self._replicates)]
        )

    def plot_effect(
        self,
        source: str | None = None,
        along: str | None = None,
        response: str | None = None,
        effect: str | None = None,
        *,
        standardized: bool = True,
        ax: Axes | None = None,
        labels: GivenLabels = None,
        alpha: float = 0.05,
    ) -> Figure:
        """Draw an effect along its moderator, with its interval. Dotted lines mark where that reaches zero.

        Parameters
        ----------
        source, along : str, optional
            The cause and the moderator. By default, those of the first product that reaches the response.
        response, standardized : optional
            As in `effects`.
        effect : {"mediated", "direct", "directed"}, optional
            By default the mediated effect, if that is moderated, and else the direct one.
        ax, labels, alpha : optional
            The Axes to draw on; readable names by column; one less the level of the intervals.
        """
        from copmodels.models.path.figures import Moderation, effect_along
        from copmodels.reporting.figures.canvas import on_screen

        chosen = Moderation.read(self._spec, source, along, response, effect)
        canvas = on_screen(ax, labels, alpha)
        return effect_along(self._parts, chosen, checked_flag(standardized, "standardized"), canvas).figure


class PathBootstrap(Effects[Fit], Bootstrap):
    """A bootstrap of a path model. The intervals of its coefficients, effects and routes are percentiles."""

    @property
    def _replicates(self) -> Replicates:
        return self


@checked_methods
class Resampling(Effects[AnyFit]):
    """What the results of one group and of several share, beside their effects."""

    def bootstrap(
        self,
        reps: int = 999,
        kind: str | None = None,
        *,
        groups: ByRow = None,
        block_length: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> PathBootstrap:
        """Refit the model, its margins and ranks included, to resampled data.

        Parameters
        ----------
        reps : int
        kind : {"pairs", "parametric", "cluster", "block"}, optional
            The default resamples rows; or clusters if `groups` is given, or blocks if `block_length` is.
            After clustered, survey or HAC errors, it resamples clusters or blocks.
        groups : str or array-like, optional
        block_length : int, optional
        rng : int or Generator, optional
        n_jobs : int, optional
            Workers, as in joblib. They do not change the result.
        progress : bool, optional

        Returns
        -------
        PathBootstrap
        """
        is_default = kind is None and groups is None and block_length is None
        scheme = resampling(self._fit) if is_default else read_scheme(self._fit, kind, groups, block_length)
        if isinstance(scheme, Parametric) and not cast("PathFit | GroupedFit", self._fit).can_simulate:
            raise UnsupportedError(
                "A path model with covariates, thresholds, gaps, groups or a ~~ has no parametric bootstrap.",
                "Leave kind= out, to resample its rows.",
            )
        return PathBootstrap(self._fit, scheme, Repetition(reps, rng, n_jobs, progress))

    def get_prediction(self, *args: object, **options: object) -> NoReturn:
        """Raise: a path model's predictions have no standard errors."""
        raise UnsupportedError(
            "A path model's predictions have no standard errors. Use predict(new), with q= for the range of "
            "the response itself, or cm.copreg for intervals of its mean."
        )
