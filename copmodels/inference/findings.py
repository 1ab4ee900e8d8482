"""What a report says about a model. Each finding is computed once, and only if a section asks for it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple, ParamSpec, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.copulas.base import Pair
from copmodels.errors import InputError, without_fit_warnings
from copmodels.fitted.equations import Equation
from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import Keyed, Kind
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import covariates_of
from copmodels.fitted.uncertainty import Interval
from copmodels.formula import Design
from copmodels.formula.factors import Factor
from copmodels.inference.diagnostics import residual_trends
from copmodels.inference.goodness import Goodness, goodness_of_fit
from copmodels.inference.hypotheses import smooth_tests, term_tests
from copmodels.inference.replicates import Size, regression_size
from copmodels.predict.averages import Measure, Population, averaged_rows, estimate_table, read_groups
from copmodels.predict.dependence import average_dependence, measures
from copmodels.predict.given import ByName
from copmodels.predict.marginal_effects import EffectKey, marginal_effects
from copmodels.predict.profiles import Profile
from copmodels.predict.ratios import hazard_ratios, ratios
from copmodels.predict.treatment import binary_treatments, read_intervention, read_outcomes, treatment_effects
from copmodels.repetition import Repetition

# Rows, times responses, times coefficients: marginal effects cost about so many predictions.
MAX_EFFECTS_WORK = 10_000_000
# The effect on the treated is left out past so many rows. A row of counts or point masses costs more.
MAX_TREATED_WORK, SUMMED_COST = 200_000, 40
# Residuals are tested against covariates in at most this many rows.
MAX_TESTED_ROWS = 4000

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class Refusal(NamedTuple):
    """Why something was not computed: in full, and without the remedy, if one was stated apart."""

    reason: str
    cause: str = ""


def attempt(
    call: Callable[Arguments, Value], *args: Arguments.args, **options: Arguments.kwargs
) -> Value | Refusal:
    """Return what a call gives, or its reason for refusing. The report itself states any warning."""
    with without_fit_warnings():
        try:
            return call(*args, **options)
        except InputError as error:
            return Refusal(str(error), error.cause)


def with_slopes(equations: Sequence[Equation]) -> list[str]:
    """Return the covariates of some equations, but for those that only their offsets read."""

    def is_offset(design: Design, factor: Factor) -> bool:
        return factor.code in design.side.offsets and not any(
            factor.code in term for term in design.side.terms
        )

    return [
        name
        for name in covariates_of(equations)
        if not all(is_offset(e.design, factor) for e in equations for factor in e.design.factors_of(name))
    ]


class Effort(NamedTuple):
    """The level of a report's tests and intervals, its replicates if the user chose them, and its seed."""

    alpha: float = 0.05
    reps: int | None = None
    seed: int = 0


class Findings:
    """What is reported of any model."""

    def __init__(self, model: FittedModel, effort: Effort) -> None:
        self.model, self.spec, self.effort = model, model.spec, effort
        self.alpha, self.seed = effort.alpha, effort.seed

    @property
    def size(self) -> Size:
        """What the default number of replicates follows from."""
        raise NotImplementedError

    @property
    def designs(self) -> list[Design]:
        """The designs that read its covariates."""
        raise NotImplementedError

    @cached_property
    def reps(self) -> int:
        """The replicates of each bootstrap: the user's, or else those for its `size`, which may be 0."""
        return self.size.reps if self.effort.reps is None else self.effort.reps

    @property
    def repetition(self) -> Repetition:
        """One bootstrap's replicates. Each starts from the seed."""
        return Repetition(self.reps, self.seed)

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """The table of the model's `keys`."""
        return self.model.estimates.frame(self.alpha)


class ConditionalFindings(Findings):
    """What is reported of a model of responses given covariates."""

    def maximum(self) -> Fit:
        """Return the fit whose replicates the tests of fit use."""
        raise NotImplementedError

    @property
    def size(self) -> Size:
        return regression_size(self.spec)

    @property
    def designs(self) -> list[Design]:
        return [equation.design for equation in self.spec.equations]

    @cached_property
    def offsets(self) -> list[str]:
        """The columns that only offsets read."""
        estimated = with_slopes(self.spec.equations)
        return [name for name in self.spec.covariates if name not in estimated]

    @cached_property
    def smooths(self) -> pd.DataFrame:
        """The test of each smooth."""
        return smooth_tests(self.model)

    @cached_property
    def terms(self) -> pd.DataFrame:
        """The Wald test of each term."""
        return term_tests(self.model)

    @cached_property
    def ratios(self) -> pd.DataFrame:
        """The slopes that are logs of ratios, exponentiated. Where there is a hazard ratio, it is that."""
        found = (
            attempt(kind, self.model, self.model.uncertainty, self.alpha) for kind in (hazard_ratios, ratios)
        )
        frames = [frame for frame in found if not isinstance(frame, Refusal)]
        every = pd.concat(frames) if frames else pd.DataFrame()
        return every[~every.index.duplicated()]

    def _marginal_effects(self, at: ByName = None) -> Keyed[EffectKey]:
        found = marginal_effects(averaged_rows(self.model), Measure(self.model.delta, self.alpha), at=at)
        # A column that only a spread reads cannot move a mean.
        is_fixed = (found.frame["estimate"] == 0) & ~(found.frame["se"] > 0)
        spec = self.spec
        columns = {j: with_slopes(spec.of_response(j)) for j in range(len(spec.responses))}
        of_tau = with_slopes(spec.dependence)
        kept = [
            not fixed and key.change.column in (of_tau if key.response is None else columns[key.response])
            for key, fixed in zip(found.keys, is_fixed)
        ]
        return Keyed(found.frame.loc[kept], list(compress(found.keys, kept)))

    def effects_along(self, moderator: str) -> dict[object, Keyed[EffectKey]]:
        """Return the `effects` with a column held at its first and at its last landmark, where they exist."""
        if isinstance(self.effects, Refusal) or moderator in self.spec.crowded:
            return {}
        values = Profile(self.model, moderator).landmarks
        found = {
            v: attempt(self._marginal_effects, {moderator: cast(ArrayLike, v)})
            for v in (values[0], values[-1])
        }
        return {value: effects for value, effects in found.items() if not isinstance(effects, Refusal)}

    @cached_property
    def effects(self) -> Keyed[EffectKey] | Refusal:
        """The average marginal effects, but for those that the model fixes, such as an offset's."""
        spec = self.spec
        if (
            max(spec.nobs, 2000)
            * len(spec.responses)
            * sum(shown or key.kind is Kind.SMOOTH for key, shown in zip(spec.keys, spec.listed))
            > MAX_EFFECTS_WORK
        ):
            return Refusal("They are slow for a model of this size; get_margeff() gives them.")
        return attempt(self._marginal_effects)

    @cached_property
    def effects_as_coefficients(self) -> Keyed[EffectKey] | None:
        """The coefficients' rows under the keys of `effects`, if every effect is simply a coefficient."""
        if isinstance(self.effects, Refusal):
            return None
        rows, own = [], self.coefficients[["estimate", "se"]].to_numpy()
        for key, (effect, se) in zip(self.effects.keys, self.effects.frame[["estimate", "se"]].to_numpy()):
            columns = slice(0, 0) if key.response is None else self.spec.locations[key.response].columns
            same = np.flatnonzero(np.isclose(own[columns, 0], effect, 1e-7, 1e-7 * np.nan_to_num(se)))
            # Slopes may be equal, and then their errors tell them apart.
            same = same[np.argsort(np.abs(own[columns, 1][same] - se))]
            if not same.size:
                return None
            rows.append(columns.start + same[0])
        return Keyed(self.coefficients.iloc[rows], self.effects.keys)

    @property
    def for_population(self) -> Measure:
        """How an effect for the population of the rows gets its interval."""
        return Measure(self.model.uncertainty, self.alpha, Population(self.model, self.model.units))

    @cached_property
    def treatments(self) -> dict[Pair, pd.DataFrame | Refusal]:
        """The ATE and, if it is quick, the ATT of each binary response on each that it acts on."""
        return {pair: attempt(self._treatment_effects, pair) for pair in binary_treatments(self.spec)}

    def _treatment_effects(self, pair: Pair) -> pd.DataFrame:
        spec, scenario = self.spec, averaged_rows(self.model)
        on = spec.formula.responses[pair[1]].stem
        intervention = read_intervention(scenario, spec.responses[pair[0]], on)
        asked = (
            intervention.arms(None),
            read_outcomes(spec, pair[1], None, None),
            read_groups(scenario, None)[0],
        )
        margin = spec.margins[pair[1]]
        work = spec.nobs * (1 if margin.is_continuous or margin.support.high == 1 else SUMMED_COST)
        rows = [
            ((kind,), interval)
            for kind in (("ate", "att") if work <= MAX_TREATED_WORK else ("ate",))
            for _, interval in treatment_effects(
                intervention, *asked, kind, "difference", self.for_population
            )
        ]
        return estimate_table(rows, ["kind"])

    @cached_property
    def dependence(self) -> Keyed[tuple[Pair, str]]:
        """The measures of dependence, averaged over the rows."""
        return average_dependence(self.model, self.model.uncertainty, self.alpha)

    def dependence_along(self, profile: Profile) -> dict[str, Interval]:
        """Return each measure that is not fixed at zero, at the landmarks of a covariate."""
        quantities = measures(profile.scenario(profile.landmarks), (0, 1))
        found = {
            key: quantity.intervals(self.model.uncertainty, self.alpha)
            for key, quantity in quantities.items()
        }
        return {
            key: interval for key, interval in found.items() if interval.estimate.any() or interval.se.any()
        }

    @cached_property
    def goodness(self) -> Goodness | Refusal:
        """The tests of fit."""
        # Where no number of replicates would help, the tests say so themselves.
        if self.reps or not (self.spec.weights.is_likelihood and self.model.describes_its_rows):
            return attempt(lambda: goodness_of_fit(self.maximum(), self.repetition))
        if self.effort.reps is None:
            return Refusal(
                "They need a bootstrap, which is slow for a model of this size or kind; reps= asks for one."
            )
        return Refusal("They need a bootstrap, and reps is 0.")

    @cached_property
    def tested_rows(self) -> FittedModel:
        """The model on the rows whose residuals are tested."""
        return self.model.equally_weighted(MAX_TESTED_ROWS)

    @cached_property
    def trends(self) -> pd.DataFrame:
        """The tests of the residuals against the covariates."""
        return residual_trends(self.tested_rows, self.seed)

    @property
    def trends_are_valid(self) -> bool:
        """Whether `trends` may be relied on: it needs independent rows, and margins that describe spread."""
        return self.model.assumes_independent_rows and not self.spec.likelihood.ranked
