"""The values of responses: numbers, labels or censoring intervals."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from copmodels.errors import DataError
from copmodels.formula.columns import MOST_NUMERALS, is_missing, spread
from copmodels.formula.factors import Factor, Scope
from copmodels.formula.limits import quoted, rows
from copmodels.formula.program import refuse_numbers_as_categories, require_finite
from copmodels.formula.responses import Response
from copmodels.formula.source import DataLike, Source

# A factor's values on the rows whose inputs are all known, and a mask of those rows.
_Reader = Callable[[Factor], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Outcome:
    """The observed values of one response.

    Attributes
    ----------
    name : str
        The response's name.
    values : ndarray of shape (n,)
        Floats: the numbers, or the codes 0 to K - 1 of `levels`. On a censored row, a finite stand-in. NaN
        in the rows that do not have the response.
    levels : tuple or None
        The labels of a boolean, text or categorical response.
    ordered : bool
        Whether the labels were declared to be in order.
    lower, upper : ndarray or None
        For a censored response, the ends of each row's interval: equal on exact rows, infinite if open.
    column : str or None
        The data column, if the response is a bare or quoted one.
    variables : tuple of str
        The columns that the response reads.
    entry : ndarray or None
        Where entry is delayed, the value that each row had to pass to be seen at all.
    trials : ndarray or None
        For a count of successes, each row's trials.
    """

    name: str
    values: np.ndarray
    levels: tuple[Hashable, ...] | None
    ordered: bool
    lower: np.ndarray | None
    upper: np.ndarray | None
    column: str | None
    variables: tuple[str, ...]
    entry: np.ndarray | None = None
    trials: np.ndarray | None = None

    @property
    def seen(self) -> np.ndarray:
        """Which rows have the response."""
        return ~np.isnan(self.values)

    def where_seen(self) -> "Outcome":
        """Return it on the rows that have it."""
        if (seen := self.seen).all():
            return self
        arrays = {name: value[seen] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays)

    def refuse_numbers_as_labels(self) -> None:
        """Raise if its levels seem to be the values of a measurement."""
        if self.levels is not None and len(self.levels) > MOST_NUMERALS:
            refuse_numbers_as_categories(self.name, pd.Categorical([], self.levels))

    def censoring(self) -> str:
        """Return a phrase such as "left-censored in 3 rows and right-censored in 40 rows"."""
        assert self.lower is not None and self.upper is not None
        left, right = np.isinf(self.lower).sum(), np.isinf(self.upper).sum()
        within = (self.lower < self.upper).sum() - left - right
        counts = {"left-censored": left, "right-censored": right, "known within an interval": within}
        kinds = [f"{kind} in {rows(count)}" for kind, count in counts.items() if count]
        return " and ".join(kinds) or "censored in no row"


def _finite_values(factor: Factor, read: _Reader) -> np.ndarray:
    values, present = read(factor)
    return spread(require_finite(values, factor.code).astype(float, copy=False), present)


def _mask(factor: Factor | None, read: _Reader) -> np.ndarray | float:
    """Return 1 on the censored rows, 0 on the others and NaN where that is unknown."""
    if factor is None:
        return 0.0
    is_binary = factor.levels in (None, [False, True]) and factor.values.ndim == 1 and factor.variables
    mask = _finite_values(factor, read) if is_binary else None
    if mask is None or not np.isin(mask[~np.isnan(mask)], (0, 1)).all():
        raise DataError(
            f"{quoted(factor.code)} must mark the censored rows, as booleans or as 0 and 1. Write a "
            "condition, such as left=y <= 0 or right=status == 0."
        )
    return mask


def _censored_ends(code: str, factors: dict[str, Factor], read: _Reader) -> tuple[np.ndarray, np.ndarray]:
    left, right = _mask(factors.get("left"), read), _mask(factors.get("right"), read)
    if count := np.count_nonzero(left + right == 2):
        raise DataError(f"{quoted(code)} is censored both left and right in {rows(count)}. Choose one side.")
    limit = np.where(np.isnan(left + right), np.nan, _finite_values(factors["y"], read))
    known = ~np.isnan(limit)
    return np.where(known & (left == 1), -np.inf, limit), np.where(known & (right == 1), np.inf, limit)


def _interval_ends(code: str, factors: dict[str, Factor], read: _Reader) -> tuple[np.ndarray, np.ndarray]:
    ends = []
    for factor, open_end in ((factors["lo"], -np.inf), (factors["hi"], np.inf)):
        values, present = read(factor)
        require_finite(values[~np.isinf(values)], factor.code)
        ends.append(np.where(present, spread(values, present), open_end))
    lower, upper = ends
    if count := np.count_nonzero(lower > upper):
        raise DataError(f"The lower end of {quoted(code)} is above the upper in {rows(count)}.")
    unknown = np.isinf(lower) & np.isinf(upper)
    return np.where(unknown, np.nan, lower), np.where(unknown, np.nan, upper)


def _entry(code: str, factor: Factor, lower: np.ndarray, upper: np.ndarray, read: _Reader) -> np.ndarray:
    factor.require_numbers("a time of entry")
    if not factor.variables:
        raise DataError(f"The entry of {quoted(code)} must be a column. Add it to the data.")
    entry = _finite_values(factor, read)
    if count := np.count_nonzero((entry >= upper) | ((entry > lower) & (lower > -np.inf))):
        raise DataError(
            f"{quoted(code)} ends before its entry, or has its event there, in {rows(count)}. Both are times "
            "from the same origin, such as ages; a row is at risk only after its entry."
        )
    return entry


def _trials(code: str, factors: dict[str, Factor], successes: np.ndarray, read: _Reader) -> np.ndarray:
    for factor in factors.values():
        factor.require_numbers("a count of successes or trials")
    trials = _finite_values(factors["trials"], read)
    problems = {
        "successes or trials that are not whole numbers": (trials % 1 > 0) | (successes % 1 > 0),
        "no trials": trials < 1,
        "fewer successes than 0, or more than its trials,": (successes < 0) | (successes > trials),
    }
    for problem, wrong in problems.items():
        if wrong.any():
            raise DataError(
                f"{quoted(code)} has {problem} in {rows(wrong.sum())}. Write trials(successes, trials) with "
                "counts, and leave out any rows without trials by subset=."
            )
    return trials


def _outcome(response: Response, scope: Scope, read: _Reader) -> Outcome:
    factors = {role: scope.factor(code) for role, code in response.arguments.items()}
    main = scope.factor(response.measured[0].code)
    lower = upper = entry = trials = None
    if factors.keys() <= {"y", "trials"}:
        if main.levels is None:
            main.require_numbers("a response")
        values = _finite_values(main, read)
        if "trials" in factors:
            trials = _trials(response.code, factors, values, read)
    else:
        for value in response.measured:
            scope.factor(value.code).require_numbers("a censored response")
        lower, upper = (_censored_ends if "y" in factors else _interval_ends)(response.code, factors, read)
        if "entry" in factors:
            entry = _entry(response.code, factors["entry"], lower, upper, read)
            # An event before the first inspection still came after the entry.
            lower = np.where(lower == -np.inf, entry, lower)
        low, high = np.where(np.isinf(lower), upper, lower), np.where(np.isinf(upper), lower, upper)
        values = np.where(low == high, low, low / 2 + high / 2)
    return Outcome(
        response.name,
        values,
        None if main.levels is None else tuple(main.levels),
        main.ordered,
        lower,
        upper,
        response.measured[0].column,
        tuple(dict.fromkeys(name for factor in factors.values() for name in factor.variables)),
        entry,
        trials,
    )


def new_outcome(response: Response, scope: Scope, frame: DataLike) -> Outcome:
    """Evaluate a response on new rows, with NaN where it is missing or they show it to be unselected."""
    shown = np.True_
    if response.condition:
        test = scope.factor(response.condition.code)
        if set(test.variables) <= set(Source(frame).names):
            columns, present = scope.complete_rows(frame, test.variables)
            regime = response.regime
            wanted = 1 if regime is None else np.unique(test.values)[regime]
            shown = spread(test.on(columns, int(present.sum())).astype(float), present) == wanted

    def read(factor: Factor) -> tuple[np.ndarray, np.ndarray]:
        columns, present = scope.complete_rows(frame, factor.variables)
        kept = present & shown
        return factor.on(columns, int(present.sum()))[kept[present]], kept

    return _outcome(response, scope, read)


def _observed(outcome: Outcome) -> list[np.ndarray]:
    return (
        [outcome.values] if outcome.lower is None or outcome.upper is None else [outcome.lower, outcome.upper]
    )


def training_outcomes(
    responses: Sequence[Response], scope: Scope, unseen: Mapping[str, np.ndarray]
) -> tuple[Outcome, ...]:
    """Evaluate the responses on the training rows that have them, and refuse constant or identical ones."""

    def read(seen: np.ndarray, factor: Factor) -> tuple[np.ndarray, np.ndarray]:
        # Only the ends of intervals can still be missing.
        present = seen.copy()
        for name in factor.variables:
            present &= ~is_missing(scope.columns[name])
        return (factor.values if present.all() else factor.values[present]), present

    masks = [~unseen[r.name] if r.name in unseen else np.ones(scope.n, dtype=bool) for r in responses]
    outcomes = tuple(_outcome(r, scope, partial(read, seen)) for r, seen in zip(responses, masks))
    for outcome, seen in zip(outcomes, masks):
        values = require_finite(outcome.values[seen], outcome.name)
        if not values.size:
            raise DataError(f"No row that is left has the response {quoted(outcome.name)}.")
        if all((end == end[0]).all() for end in _observed(outcome.where_seen())):
            value = outcome.levels[int(values[0])] if outcome.levels else values[0]
            raise DataError(
                f"The response {quoted(outcome.name)} is constant ({value}) in the {rows(len(values))} used, "
                "so there is nothing to model."
            )
    for first, second in combinations(outcomes, 2):
        starts_alike = np.array_equal(first.values[:64], second.values[:64])
        if starts_alike and np.array_equal(_observed(first), _observed(second)):
            raise DataError(
                f"The responses {quoted(first.name)} and {quoted(second.name)} are identical. Remove one."
            )
    return outcomes
