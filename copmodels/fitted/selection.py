"""The event of one response under which another is seen."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from copmodels.copulas import Copula
from copmodels.copulas.regimes import Regimes
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.responses import CodedResponse
from copmodels.formula import Formula, Sample
from copmodels.formula.expressions import syntax


class Selection(NamedTuple):
    """A response is seen where the one at position `by` is above `lower` and at most `upper`, as coded."""

    by: int
    lower: float
    upper: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Tell which values of the selector meet it."""
        return (values > self.lower) & (values <= self.upper)


def _numbers_in(code: str) -> set[float]:
    constants = (node.value for node in ast.walk(syntax(code)) if isinstance(node, ast.Constant))
    return {sign * float(c) for c in constants if isinstance(c, int | float) for sign in (1, -1)}


def _limit(below: float, above: float, selector: CodedResponse, code: str) -> float:
    """Return where the condition changes, between two neighbouring values of its selector."""
    if selector.margin.support.discrete and above - below == 1:
        return float(below)
    stated = [number for number in _numbers_in(code) if below <= number <= above]
    if len(stated) != 1:
        raise DataError(
            f"Cannot tell where between {below:g} and {above:g} of {selector.name!r} the condition {code!r} "
            f"changes. Compare the response itself with a number, as in {selector.name} > {below:g}."
        )
    return float(np.nextafter(above, below)) if stated[0] == above else stated[0]


def _event(by: int, selector: CodedResponse, is_met: np.ndarray, code: str) -> Selection:
    values = selector.observed.values
    low, high = values[is_met].min(), values[is_met].max()
    others = values[~is_met & ~np.isnan(values)]
    if not others.size:
        raise DataError(f"The condition {code!r} holds in every row, so it selects nothing. Remove it.")
    if np.any((others >= low) & (others <= high)):
        raise DataError(
            f"The condition {code!r} must hold for one range of {selector.name!r}, and depend on nothing "
            "else. Make a column that marks the selected rows, and give that an equation."
        )
    below, above = others[others < low], others[others > high]
    return Selection(
        by,
        _limit(below.max(), low, selector, code) if below.size else -np.inf,
        _limit(high, above.min(), selector, code) if above.size else np.inf,
    )


def selections_of(sample: Sample, coded: Sequence[CodedResponse]) -> dict[int, Selection]:
    """Return, by position, the event under which each selected response or regime is seen."""
    formula, found = sample.formula, {}
    names = [response.name for response in formula.responses]
    for j, response in enumerate(formula.responses):
        if response.condition:
            by = names.index(formula.selectors[response.name])
            unmet = sample.presence.unselected.get(response.name, np.zeros(len(sample.index), bool))
            found[j] = _event(by, coded[by], ~unmet, response.condition.code)
    return found


def joining(copula: Copula, formula: Formula) -> Copula:
    """Return a family with the parameters that a formula's responses give it."""
    names = [response.name for response in formula.responses]
    switches = [j for j, response in enumerate(formula.responses) if response.regime is None]
    if len(switches) == len(names) or not copula.parameters:
        return copula.for_responses(names)
    if copula.is_layered:
        raise UnsupportedError(
            "A switching model has one pair in each regime, so it takes no vine.", "Name the pairs' family."
        )
    return Regimes(copula.for_responses(names[:2]), switches[0])
