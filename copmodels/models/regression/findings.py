"""The tests, bootstraps and refits behind the report of a copula regression."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.equations import Equation
from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import Kind, Role
from copmodels.fitted.specification import Specification
from copmodels.inference import diagnostics, nested
from copmodels.inference.findings import ConditionalFindings, Refusal, attempt
from copmodels.inference.hypotheses import TestResult
from copmodels.inference.variances import variance_components
from copmodels.models.path.findings import PathFindings
from copmodels.models.path.reading import estimated, specify
from copmodels.predict.averages import averaged_rows, estimate_table, read_groups, row_weights
from copmodels.predict.changes import Change
from copmodels.predict.expectation import Expectation
from copmodels.predict.given import Conditions
from copmodels.predict.scenario import Scenario
from copmodels.predict.treatment import mediated_effects, read_intervention, read_mediator
from copmodels.repetition import Repetition

# Tests, times rows, times coefficients squared: each test of a margin refits the whole model.
MAX_MARGIN_WORK = 200_000_000
# Rows times coefficients, beyond which one row can hardly matter and refits are slow.
MAX_REFIT_SIZE = 50_000
# Rows, times coefficients, times refits without one row after another.
REFIT_WORK = 500_000
# A slow model counts as this much larger; one whose refits cannot share a batch, as at least this large.
SLOW_COST, SLOW_SIZE = 15, 10_000
# Mediation integrates over the mediator in every row, in four scenarios.
MAX_MEDIATED_ROWS = 20_000
# An expected total integrates over both responses in every row.
MAX_TOTALLED_ROWS = 5_000
# The rows of greatest pull that are tried as a pivot.
PIVOTS = 3
MAX_PATH_VARIABLES, MAX_PATH_COLUMNS = 20, 30


@dataclass(frozen=True)
class NestedTest:
    """A likelihood-ratio test: the restricted fit, the large-sample result, and any bootstrap."""

    null: Fit
    asymptotic: TestResult
    bootstrap: TestResult | Refusal | None


class Pivot(NamedTuple):
    """The row whose removal weakens a test most, and the test without it."""

    label: Hashable
    test: TestResult


class Mediation(NamedTuple):
    """A column that acts on the response at `outcome` through the one at `mediator`."""

    column: str
    mediator: int
    outcome: int


def _constant(label: str, equation: Equation) -> str:
    """Return an equation's part without its covariates. Offsets and random effects stay."""
    offsets = [f"offset({code})" for code in equation.design.side.offsets]
    return f"{label} ~ {' + '.join(['1', *offsets, *(key.block.name for key in equation.random)])}"


def refuse_groups(spec: Specification) -> None:
    """Refuse the path model of a regression whose rows come in groups."""
    if spec.grouping is not None:
        raise UnsupportedError(
            "A path model does not join the rows of a group.",
            "Use cm.pathmodel(...).fit(cov_type='cluster', cov_kwds={'groups': ...}).",
        )


class RegressionFindings(ConditionalFindings):
    """What is reported of a copula regression."""

    model: Fit

    def maximum(self) -> Fit:
        return self.model

    def _test(self, fit: Fit, formula: str | None, copula: str | None, reps: int) -> NestedTest:
        null = fit.on(nested.restricted_spec(fit.spec, formula, copula))
        if not null.converged:
            raise InputError("The restricted model did not converge.")
        asymptotic = nested.lr_test(fit, null, "", Repetition(0))
        resampled = attempt(nested.lr_test, fit, null, "", Repetition(reps, self.seed)) if reps else None
        return NestedTest(null, asymptotic, resampled)

    @cached_property
    def independence(self) -> NestedTest | Refusal | None:
        """The test that the responses are independent given the covariates."""
        if not self.spec.likelihood.is_joined:
            return None
        return attempt(self._test, self.model, None, "independence", self.reps)

    @cached_property
    def _constant_copula(self) -> str:
        # A bare theta stands for every pair, whose own labels are long.
        varying = {e.parameter.stem: e for e in self.spec.dependence if e.has_covariates}
        return " | ".join(_constant(stem, equation) for stem, equation in varying.items())

    @cached_property
    def constancy(self) -> NestedTest | Refusal | None:
        """The test that dependence is the same in every row."""
        if not self._constant_copula:
            return None
        return attempt(self._test, self.model, self._constant_copula, None, self.reps)

    @cached_property
    def margins(self) -> dict[str, NestedTest | Refusal]:
        """For each response, the test that the location has no covariates."""
        tested = [equation for equation in self.spec.locations if equation.has_covariates]
        if len(tested) * self.spec.nobs * len(self.spec.names) ** 2 > MAX_MARGIN_WORK:
            return {
                e.label: Refusal("It is slow for a model of this size; lr_test() gives it.") for e in tested
            }
        return {e.label: attempt(self._test, self.model, _constant(e.label, e), None, 0) for e in tested}

    @property
    def refits(self) -> int:
        """How many rows `influence` refits without."""
        size = self.size
        work = size.rows * size.width * (SLOW_COST if size.slow else 1)
        if size.slow or self.spec.is_recursive:
            work = max(work, SLOW_SIZE)
        return min(REFIT_WORK // work, self.spec.nobs)

    @cached_property
    def influence(self) -> pd.DataFrame:
        """Each row's pull on each coefficient, in standard errors."""
        return diagnostics.influence(self.model, True, self.refits)

    @cached_property
    def pivot(self) -> Pivot | None:
        """Of the rows that pull most on the copula's slopes, the one that `constancy` needs most."""
        spec = self.spec
        is_large = spec.nobs * len(spec.names) > MAX_REFIT_SIZE
        if is_large or spec.panel is not None or spec.random or not isinstance(self.constancy, NestedTest):
            return None
        slopes = [
            key.name for key in spec.keys if key.role is Role.DEPENDENCE and key.kind is not Kind.INTERCEPT
        ]
        pulls, found = self.influence[slopes].abs().max(axis=1).to_numpy(), []
        for position in np.argsort(-pulls, kind="stable")[:PIVOTS]:
            test = attempt(self._constancy_without, position)
            if isinstance(test, TestResult):
                found.append(Pivot(spec.index[position], test))
        return min(found, key=lambda pivot: pivot.test.statistic, default=None)

    def _constancy_without(self, position: int) -> TestResult | None:
        fit = self.model.without(position)
        return self._test(fit, self._constant_copula, None, 0).asymptotic if fit.converged else None

    def mediations(self, focus: Sequence[str]) -> dict[Mediation, dict[Change, pd.DataFrame] | Refusal]:
        """Return the mediated, direct and total effects of each mediator's first column, and of `focus`.

        Under a copula, a response that is a regressor is read as a treatment, and not as a mediator.
        """
        spec, found = self.spec, {}
        for k, j in () if spec.likelihood.is_joined else spec.explained_pairs:
            side = spec.locations[k].design
            written = [
                name for term in side.side.terms for code in term for name in side.factor(code).variables
            ]
            for column in dict.fromkeys([*written[:1], *(name for name in focus if name in written)]):
                found[Mediation(column, k, j)] = attempt(self._mediated, Mediation(column, k, j))
        return found

    def _mediated(self, route: Mediation) -> dict[Change, pd.DataFrame]:
        spec, scenario = self.spec, Scenario(self.model)
        if spec.nobs > MAX_MEDIATED_ROWS:
            raise UnsupportedError("It is slow for a model of this size; mediation() gives it.")
        intervention = read_intervention(scenario, route.column, spec.responses[route.outcome])
        mediator, arms = read_mediator(intervention, spec.responses[route.mediator]), intervention.arms(None)
        groups = read_groups(scenario, None)[0]
        rows = list(mediated_effects(intervention, mediator, arms, groups, self.for_population))
        frame = estimate_table(rows, ["contrast", "effect"])
        changes = {
            a.label: Change(route.column, a.treated, a.control) if a.names else Change(route.column, step=1)
            for a in arms
        }
        return {changes[label]: frame.loc[label] for label in changes}

    @cached_property
    def mean_total(self) -> pd.Series | Refusal | None:
        """The expected product of a count and the amount that is seen where it is positive, per row."""
        spec = self.spec
        if len(spec.responses) != 2 or len(spec.selections) != 1 or spec.nobs > MAX_TOTALLED_ROWS:
            return None
        [(j, selection)] = spec.selections.items()
        count, amount = spec.coded[selection.by], spec.coded[j]
        support = count.margin.support
        is_count = support.discrete and support.high == np.inf
        if not is_count or selection.holds(np.array([0, 1, np.inf])).tolist() != [False, True, True]:
            return None
        # The product with a logarithm, or any other function of the amount, is no total.
        is_amount = amount.margin.is_continuous and amount.outcome.variables == (amount.name,)
        return attempt(self._mean_product, count.name, amount.name) if is_amount else None

    def _mean_product(self, first: str, second: str) -> pd.Series:
        scenario = averaged_rows(self.model)
        weights = row_weights(scenario)
        product = Expectation(scenario, lambda y: y[first] * y[second], Conditions())
        found = product.interval(self.model.uncertainty, self.alpha, weights / weights.sum())
        return found.frame(["mean"], ["estimate", "lower", "upper"]).iloc[0]

    @cached_property
    def variances(self) -> pd.DataFrame:
        """The standard deviations and correlations of the random effects."""
        return variance_components(self.model, self.alpha)

    def paths(self) -> PathFindings:
        """Return the findings of the path model of the same variables and rows."""
        spec = self.spec
        if len(spec.responses) + len(spec.covariates) > MAX_PATH_VARIABLES:
            raise UnsupportedError(
                f"They are hard to read beyond {MAX_PATH_VARIABLES} variables.", "path_model() gives them."
            )
        if max(len(equation.design.names) for equation in spec.equations) > MAX_PATH_COLUMNS:
            raise UnsupportedError(
                f"They are hard to read beyond {MAX_PATH_COLUMNS} columns.", "path_model() gives them."
            )
        paths = specify(spec.sample)
        return PathFindings(estimated(paths, self.model.covariance_for(paths)), self.effort)
