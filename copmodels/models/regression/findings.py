"""The tests, bootstraps and refits behind the report of a copula regression. Each runs once, if needed."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from copmodels.engine.newton import Status
from copmodels.errors import FitWarning, InputError
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Equation
from copmodels.formula.terms import parse_right_side
from copmodels.inference import diagnostics, nested
from copmodels.inference.hypotheses import TestResult
from copmodels.repetition import Repetition

# Tests, times rows, times coefficients squared: each test of a margin refits the whole model.
MAX_MARGIN_WORK = 200_000_000
# Rows times coefficients, beyond which one row can hardly matter and refits are slow.
MAX_REFIT_SIZE = 50_000
Value = TypeVar("Value")


class Refusal(NamedTuple):
    """Why something was not computed."""

    reason: str


def attempt(call: Callable[..., Value], *args: Any, **options: Any) -> Value | Refusal:
    """Return what a call gives, or its reason for refusing. The report itself states any warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        try:
            return call(*args, **options)
        except InputError as error:
            return Refusal(str(error))


@dataclass(frozen=True)
class NestedTest:
    """A likelihood-ratio test: the restricted fit, the large-sample result, and any bootstrap."""

    null: Fit
    asymptotic: TestResult
    bootstrap: TestResult | Refusal | None

    @property
    def best(self) -> TestResult:
        """The bootstrap, unless too few replicates, or too many failed ones, keep its p-value high."""
        found = self.bootstrap
        usable = isinstance(found, TestResult) and found.draws.size >= max(99, 20 * found.n_failed)
        return found if usable else self.asymptotic  # type: ignore[return-value]


class Pivot(NamedTuple):
    """The row whose removal weakens a test most, and the test without it."""

    label: Any
    test: TestResult


def _constant(equation: Equation) -> str:
    """Return an equation's part without its covariates. Offsets are not estimated, so they stay."""
    offsets = [f"offset({code})" for code in parse_right_side(equation.rhs).offsets]
    return f"{equation.label} ~ {' + '.join(['1', *offsets])}"


def _has_terms(equation: Equation) -> bool:
    return any(name != "Intercept" for name in equation.design.names)


class Evidence:
    """What is known of a copula regression, from `reps` replicates and `refits` fits without one row."""

    def __init__(self, results: Any, reps: int, refits: int, seed: int) -> None:
        self.results, self.fit, self.seed = results, results._fit, seed
        self.reps, self.refits = reps, refits

    def _test(self, fit: Fit, formula: str | None, copula: str | None, reps: int) -> NestedTest:
        null = fit.on(nested.restricted_spec(fit.spec, formula, copula))
        if null.status > Status.BOUNDARY:
            raise InputError("The restricted model did not converge.")
        asymptotic = nested.lr_test(fit, null, "", Repetition(0))
        resampled = attempt(nested.lr_test, fit, null, "", Repetition(reps, self.seed)) if reps else None
        return NestedTest(null, asymptotic, resampled)

    @cached_property
    def independence(self) -> NestedTest | Refusal | None:
        """The test that the responses are independent given the covariates."""
        if not self.fit.spec.copula.parameters:
            return None
        return attempt(self._test, self.fit, None, "independence", self.reps)

    @cached_property
    def _varying(self) -> list[Equation]:
        return [e for e in self.fit.spec.equations if e.response is None and _has_terms(e)]

    @cached_property
    def _constant_copula(self) -> str:
        # A bare theta stands for every pair, whose own labels are long.
        parts = (_constant(e._replace(label=e.label.partition("(")[0])) for e in self._varying)
        return " | ".join({part.partition(" ")[0]: part for part in parts}.values())

    @cached_property
    def constancy(self) -> NestedTest | Refusal | None:
        """The test that dependence is the same in every row."""
        return (
            attempt(self._test, self.fit, self._constant_copula, None, self.reps) if self._varying else None
        )

    @cached_property
    def margins(self) -> dict[str, NestedTest | Refusal]:
        """For each response, the test that the location has no covariates."""
        spec = self.fit.spec
        own = [e for e in spec.equations if e.label in spec.responses and _has_terms(e)]
        if len(own) * spec.data.nobs * len(spec.names) ** 2 > MAX_MARGIN_WORK:
            return {e.label: Refusal("It is slow for a model of this size; lr_test() gives it.") for e in own}
        return {e.label: attempt(self._test, self.fit, _constant(e), None, 0) for e in own}

    @cached_property
    def bootstrap(self) -> Any:
        """The bootstrap of the coefficients, a refusal, or None if there are no replicates."""
        return attempt(self.results.bootstrap, self.reps, rng=self.seed) if self.reps else None

    @cached_property
    def influence(self) -> pd.DataFrame:
        """Each row's pull on each coefficient, in standard errors."""
        return diagnostics.influence(self.fit, self.refits) / self.results.bse

    @cached_property
    def pivot(self) -> Pivot | None:
        """Of the three rows that pull most on the copula's slopes, the one that `constancy` needs most."""
        spec = self.fit.spec
        too_large = spec.data.nobs * len(spec.names) > MAX_REFIT_SIZE
        if too_large or not isinstance(self.constancy, NestedTest):
            return None
        slopes = [
            f"{e.label}:{name}" for e in self._varying for name in e.design.names if name != "Intercept"
        ]
        pulls, found = self.influence[slopes].abs().max(axis=1).to_numpy(), []
        for position in np.argsort(-pulls, kind="stable")[:3]:
            test = attempt(self._constancy_without, position)
            if isinstance(test, TestResult):
                found.append(Pivot(spec.index[position], test))
        return min(found, key=lambda pivot: pivot.test.statistic, default=None)

    def _constancy_without(self, position: int) -> TestResult | None:
        fit = self.fit.without(position)
        return None if fit.status > Status.BOUNDARY else self._test(fit, self._constant_copula, None, 0).best
