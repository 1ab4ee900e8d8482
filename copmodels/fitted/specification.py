"""A formula's rows and designs, joined to families: all that a model is before it is fitted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from copmodels.copulas import Copula, Independence
from copmodels.copulas.base import Pair
from copmodels.engine.data import Data
from copmodels.engine.groups.likelihood import GroupLikelihood
from copmodels.engine.groups.panel import Panel
from copmodels.engine.groups.structures import GroupStructure
from copmodels.engine.levels import Levels, has_term
from copmodels.engine.likelihood import Likelihood
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import Constant, Dense, Penalty, Term
from copmodels.engine.weights import Frequencies, SamplingWeights, Weights
from copmodels.errors import DataError, FormulaError, InputError
from copmodels.fitted.by_hand import ByHand
from copmodels.fitted.competing import ending_pairs, limits
from copmodels.fitted.coordinates import Coordinates
from copmodels.fitted.equations import Equation, RandomKey, SmoothKey, equations_of
from copmodels.fitted.grouping import Grouping
from copmodels.fitted.keys import Kind, Role
from copmodels.fitted.responses import CodedResponse
from copmodels.fitted.selection import joining, selections_of
from copmodels.formula import Sample
from copmodels.formula.limits import MOST_SHOWN_LEVELS
from copmodels.margins import Margin

WEIGHTS = {"freq_weights": Frequencies, "sample_weights": SamplingWeights}
# The penalty that fits a margin's own curve best would pull the coefficients towards those of the straight
# line (Rice 1986). Carroll, Fan, Gijbels and Wand (1997) narrow the best bandwidth, of order n^(-1/5), to
# n^(-1/3). A penalty on curvature goes as a bandwidth's fourth power (Silverman 1984), so it is multiplied by
# the number of events to this power.
UNDERSMOOTHING = 4 * (1 / 5 - 1 / 3)
PerRow = TypeVar("PerRow", np.ndarray, pd.Index)


def weights_of(sample: Sample) -> Weights:
    """Return the weights of a sample's rows."""
    given = [name for name in WEIGHTS if name in sample.extras]
    if len(given) > 1:
        raise InputError("Give freq_weights or sample_weights, not both.")
    if not given:
        return Weights(len(sample.index))
    values = np.asarray(sample.extras[given[0]])
    if values.dtype.kind not in "biuf" or not np.all((values >= 0) & np.isfinite(values)) or not values.any():
        raise DataError(f"{given[0]} must be finite numbers of 0 or more, and not all 0.")
    return WEIGHTS[given[0]](values)


class Specification:
    """The responses, equations and likelihood of a model.

    Parameters
    ----------
    sample : Sample
    margins : sequence of Margin
    copula : Copula
    rows : ndarray of int, optional
        Rows of the sample to use, unweighted, in place of all of them with their weights.

    Attributes
    ----------
    responses : list of str
    coded : list of CodedResponse
    family, copula : Copula
        As the user chose it, and with the parameters that these responses give it.
    grouping : Grouping or None
    within : GroupStructure or None
        How the copula joins the rows of each group, if it does so in place of joining responses.
    selections : dict of Selection
        By position, the event under which each selected response or regime is seen.
    keys : list of CoefficientKey
    likelihood : Likelihood
        In the standardised `coordinates`.
    """

    def __init__(
        self, sample: Sample, margins: Sequence[Margin], copula: Copula, rows: np.ndarray | None = None
    ) -> None:
        self.weights = weights_of(sample) if rows is None else Weights(len(rows))
        if self.weights.values is not None and not self.weights.values.all():
            sample = sample.take(self.weights.values > 0)
            self.weights = weights_of(sample)
        self.sample, self.formula, self.family, self.rows = sample, sample.formula, copula, rows
        self.coded = [CodedResponse(outcome, margin) for outcome, margin in zip(sample.outcomes, margins)]
        self.responses = [response.name for response in self.coded]
        self.margins = [response.margin for response in self.coded]
        self.copula = joining(copula, self.formula) if len(self.coded) > 1 else Independence()
        self.grouping = Grouping.of(sample)
        self.within: GroupStructure | None = None
        if self.grouping is not None:
            whole = self.grouping.structure(copula)
            self.within = whole if rows is None else whole.on(whole.panel.on_rows(rows))
            self.copula = whole.copula
        self.selections = selections_of(sample, self.coded)
        observed = [y.observed.indexed(lambda array: self.used(array)[None]) for y in self.coded]
        self.data = Data(observed, None if self.weights.values is None else self.weights.values[None])
        censored = [j for j, y in enumerate(observed) if y.lower is not None]
        self.copula = self.copula.as_recorded(self.margins, censored, self.data.has_gaps)
        self.nobs, self.count = self.weights.nobs, self.weights.count
        self.equations = equations_of(sample, self.margins, self.copula, self.grouping is None)
        self.keys = [key for equation in self.equations for key in equation.keys]
        self.coordinates = Coordinates(self.equations, [j for j, m in enumerate(self.margins) if m.ordered])
        self.names = self.coordinates.names
        predictors = [self._predictor(equation) for equation in self.equations]
        self.likelihood = (
            Likelihood(self.margins, self.copula, predictors)
            if self.within is None
            else GroupLikelihood(self.margins[0], self.within, predictors)
        )
        if rows is None:
            self._check_size()
        if self.random and rows is None:
            from copmodels.fitted.mixable import require_mixable

            require_mixable(self)

    def __reduce__(self) -> tuple[object, ...]:
        return Specification, (self.sample, self.margins, self.family, self.rows)

    def _predictor(self, equation: Equation) -> Predictor:
        unit = 1.0
        if equation.role is Role.LOCATION and equation.parameter.link == "identity":
            y = self.data.responses[equation.position].values
            unit = float(np.std(self.margins[equation.position].rough_location(y[~np.isnan(y)]))) or 1.0
        terms = self.coordinates.bases[equation.number].terms
        if equation.parameter.in_curve and not self.equations[equation.number - 1].parameter.in_curve:
            rough = self.margins[equation.position].core.roughness
            ended = limits(self.data.responses[equation.position])[1][0] < np.inf
            share = max(float(self.weights.copies[ended].sum()), 1.0) ** UNDERSMOOTHING
            terms = [Constant(terms[0].nobs, (Penalty(rough, np.ones(len(rough)), share),))]
        predictor = Predictor(equation.parameter, terms, equation.design.offset, unit)
        return predictor if self.rows is None else predictor.on_rows(self.rows)

    def _check_size(self) -> None:
        for name, component in zip([*self.responses, "the copula"], self.likelihood.components):
            free = [predictor.free for predictor in component.predictors]
            needed = len(self.responses) if component is self.likelihood.dependence else sum(free)
            if self.count < min(self.nobs, max(needed, *free, 2)):
                raise DataError(
                    f"freq_weights count observations, and these sum to only {self.count:.6g}. Multiply "
                    "shares by the size of the sample, or give survey weights as sample_weights."
                )
            if max(needed, *free, 0) > self.count:
                raise DataError(
                    f"There are more coefficients than rows for {name}: {sum(free)} against "
                    f"{self.count:g}. Remove terms, or use more rows."
                )
        if not self.names:
            raise FormulaError("The model has no coefficient to estimate.")

    def used(self, array: PerRow) -> PerRow:
        """Return the rows in use of an array or index over the sample."""
        return array if self.rows is None else array[self.rows]

    @property
    def index(self) -> pd.Index:
        """The caller's labels of the rows."""
        return self.used(self.sample.index)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The cleaned columns that the formula uses."""
        data = self.sample.data
        return data if self.rows is None else data.iloc[self.rows].reset_index(drop=True)

    @cached_property
    def columns(self) -> dict[str, np.ndarray | pd.Categorical]:
        """The columns of `frame` as arrays, which are quicker to read again."""
        return {
            name: column.array if column.dtype == "category" else column.to_numpy()
            for name, column in self.frame.items()
        }

    @cached_property
    def content_order(self) -> np.ndarray:
        """The rows, sorted by what they hold."""
        return self.likelihood.content_order(self.data)

    @property
    def panel(self) -> Panel | None:
        """The groups of the rows in use, if they have any."""
        return None if self.within is None else self.within.panel

    @property
    def members(self) -> Sequence[str]:
        """What the copula's pairs are of: the responses, or rows of a group. One alone has no dependence."""
        return self.responses if self.within is None else self.within.members

    @property
    def locations(self) -> list[Equation]:
        """Each response's own equation."""
        return [equation for equation in self.equations if equation.role is Role.LOCATION]

    @property
    def dependence(self) -> list[Equation]:
        """The copula's equations."""
        return self.equations[self.likelihood.dependence.numbers]

    def of_response(self, j: int) -> list[Equation]:
        """Return the equations of one margin."""
        return self.equations[self.likelihood.margins[j].numbers]

    @property
    def smooths(self) -> list[SmoothKey]:
        """Every smooth."""
        return [
            SmoothKey(equation, smooth) for equation in self.equations for smooth in equation.design.smooths
        ]

    @property
    def random(self) -> list[RandomKey]:
        """Every ``re()`` term."""
        return [key for equation in self.equations for key in equation.random]

    @property
    def covariates(self) -> list[str]:
        """The columns that any right side reads, but for those that only name random effects' groups."""
        return covariates_of(self.equations)

    @cached_property
    def crowded(self) -> list[str]:
        """The covariates that are factors of too many levels to show or to contrast one by one."""
        return [
            name
            for name in self.covariates
            if any(
                f.levels and f.width > MOST_SHOWN_LEVELS
                for e in self.equations
                for f in e.design.factors_of(name)
            )
        ]

    @cached_property
    def listed(self) -> np.ndarray:
        """Which coefficients a table for people lists: those that can be read, unless a term has too many."""
        listed = np.array([key.is_readable for key in self.keys], bool)
        for own in (e.among_all(span) for e in self.equations for span in e.design.terms.values()):
            listed[own] &= own.stop - own.start <= MOST_SHOWN_LEVELS
        return listed

    @cached_property
    def by_hand(self) -> ByHand:
        """The covariates that the user computed from others."""
        return ByHand(self.sample.data[self.covariates], [outcome.column for outcome in self.sample.outcomes])

    def regressors(self, j: int) -> list[int]:
        """Return the responses that stand on a right side of response `j`."""
        return [self.responses.index(name) for name in self.formula.regressors[self.responses[j]]]

    @property
    def is_recursive(self) -> bool:
        """Whether a response is a regressor of another."""
        return any(self.formula.regressors.values())

    @property
    def needs_full_likelihood(self) -> bool:
        """Whether a margin alone would be biased: by another that explains or censors it, or unseen rows.

        A copula alone would be biased by the errors of predicted random effects.
        """
        return (
            self.is_recursive
            or self.data.has_gaps
            or bool(self.data.delayed or self.ending_pairs or self.random)
        )

    @cached_property
    def ending_pairs(self) -> list[Pair]:
        """The pairs under a copula in which the first response's event censors the second."""
        return ending_pairs(self.data) if self.likelihood.is_joined else []

    @property
    def has_missing_responses(self) -> bool:
        """Whether a row lacks a response for a reason that the model does not describe."""
        return any(self.sample.presence.lacking(name).any() for name in self.responses)

    @property
    def unknown_covariates(self) -> list[str]:
        """The covariates that some rows lack, as they lack the responses that use them."""
        responses = {name for outcome in self.sample.outcomes for name in outcome.variables}
        return [name for name in self.covariates if name in self.sample.presence.holes.keys() - responses]

    @property
    def confounded_pairs(self) -> list[Pair]:
        """The pairs of responses of which the first explains or selects the second."""
        selected = [(selection.by, j) for j, selection in self.selections.items()]
        return list(dict.fromkeys([*self.explained_pairs, *selected]))

    @property
    def explained_pairs(self) -> list[Pair]:
        """The pairs of responses of which the first is a regressor of the second."""
        return [(k, j) for j in range(len(self.responses)) for k in self.regressors(j)]

    @cached_property
    def endogenous(self) -> list[int]:
        """The coefficients of the terms that read another response, in a response's own equation."""
        found: list[int] = []
        for equation in (e for e in self.locations if self.regressors(e.position)):
            names = {self.sample.outcomes[k].column for k in self.regressors(equation.position)}
            # The columns that read a response are those that change when its rows are reversed.
            columns = self.sample.columns
            turned = {name: columns[name][::-1] for name in names if name is not None}
            matrix = equation.design.build({**columns, **turned})[0]
            changed = np.flatnonzero(~np.isclose(matrix, equation.design.matrix, 1e-9, 0).all(axis=0))
            found += [equation.columns.start + i for i in changed if equation.keys[i].kind is Kind.SLOPE]
        return found

    @property
    def is_pairwise(self) -> bool:
        """Whether the likelihood is a composite over pairs."""
        return self.likelihood.is_pairwise(self.data)

    @property
    def pairing(self) -> str:
        """Which pairs the reported likelihood sums over, if any. Only those that agree in this compare."""
        if not self.is_pairwise:
            return ""
        return "neighbours" if self.within and self.within.compared.reach == 1 else "all pairs"

    @property
    def is_likelihood(self) -> bool:
        """Whether the objective is a true likelihood, so that its curvature alone gives the errors."""
        return self.weights.is_likelihood and not self.likelihood.ranked and not self.is_pairwise

    @property
    def footprint(self) -> int:
        """The rows of one replicate or, if its Hessian takes more memory than they do, their equal."""
        return max(
            self.nobs, 0 if has_term(self.likelihood.predictors, Levels) else len(self.names) ** 2 // 10
        )

    def likelihood_on(self, frame: pd.DataFrame | None) -> Likelihood:
        """Return the likelihood, in the same coordinates, with responses that are regressors redrawn."""
        if frame is None:
            return self.likelihood
        predictors = list(self.likelihood.predictors)
        for j in filter(self.regressors, range(len(self.responses))):
            for equation in (e for e in self.of_response(j) if not e.design.is_constant):
                basis, (matrix, offset) = (
                    self.coordinates.bases[equation.number],
                    equation.design.build(frame),
                )
                # A regressor is unseen only in rows where the response is.
                matrix = np.where(np.isnan(matrix), equation.design.matrix[:1], matrix)
                terms: list[Term] = [
                    Dense(new.dense(), old.penalties) for new, old in zip(basis.terms_on(matrix), basis.terms)
                ]
                terms += basis.terms[len(terms) :]
                predictors[equation.number] = Predictor(
                    equation.parameter, terms, offset, predictors[equation.number].unit
                )
        return self.likelihood.with_predictors(predictors)

    def of_sample(self, sample: Sample) -> Specification:
        """Return the same model of another sample."""
        return Specification(sample, self.margins, self.family)

    def on_rows(self, rows: np.ndarray) -> Specification:
        """Return the same model and coordinates on some rows, unweighted."""
        return Specification(
            self.sample, self.margins, self.family, rows if self.rows is None else self.rows[rows]
        )

    @cached_property
    def unweighted(self) -> Specification:
        """The same model with each row repeated as often as its frequency weight says."""
        rows = self.weights.repeated_rows()
        return self if rows is None else self.on_rows(rows)


def covariates_of(equations: Sequence[Equation]) -> list[str]:
    """Return `variables_of`, but for those that only name the groups of random effects."""
    return list(dict.fromkeys(name for equation in equations for name in equation.design.covariates))


def variables_of(equations: Sequence[Equation]) -> list[str]:
    """Return the columns of the data that some equations read."""
    return list(dict.fromkeys(name for equation in equations for name in equation.design.variables))
