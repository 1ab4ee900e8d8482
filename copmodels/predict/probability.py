"""Joint and conditional probabilities of events."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from copmodels.copulas import Independence
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.families import find_name
from copmodels.predict.conditioning import Conditioning, Values, as_columns, read_given
from copmodels.predict.scenario import Law, Quantity, cut


def event_probability(law: Law, below: Any, above: Any, how: str, given: Any) -> tuple[Law, Quantity]:
    """Return the probability of an event, with the law in which to evaluate it.

    Where a response is a regressor of another, the probability is a sum over that response's values.
    """
    spec, known = law.spec, read_given(law, given)
    any_of = choose("value of how", how, ("all", "any")) == "any"
    limits: dict[int, list[Any]] = {}
    for side, chosen in enumerate((above, below)):
        if not isinstance(chosen or {}, Mapping):
            raise InputError(
                "below and above are dicts from a response to its limit, as in below={'y': 0.5}."
            )
        for key, values in (chosen or {}).items():
            j = find_name(key, spec.responses)
            limit = spec.encoded(j, law.per_row(values, f"The limit of {key!r}"), between=True)
            limits.setdefault(j, [None, None])[side] = limit
    if not limits or limits.keys() & known.keys():
        raise InputError("Name a limit in below or above, for at least one response that is not in given.")
    used = {
        spec.responses.index(name)
        for j in (*limits, *known)
        for name in spec.formula.regressors[spec.responses[j]]
    }
    for j in reversed(spec.formula.order):
        used |= {
            spec.responses.index(name) for name in spec.formula.regressors[spec.responses[j]] if j in used
        }
    summed = sorted(used - known.keys())
    if any(spec.margins[j].support.high == np.inf or spec.margins[j].is_continuous for j in summed) or (
        summed and known
    ):
        names = ", ".join(repr(spec.responses[j]) for j in summed)
        raise UnsupportedError(
            f"{names} is a regressor of another response. Put it in given, or use simulate()."
        )
    terms = []
    for codes in product(*(range(int(spec.margins[j].support.high) + 1) for j in summed)):
        fixed = {j: np.array([float(code)]) for j, code in zip(summed, codes)}
        own = law.with_columns(as_columns(law, known | fixed))
        terms.append((own, _probability(own, limits, any_of, known, fixed)))
    if len(terms) == 1:
        return terms[0]
    size = len(terms[0][1].numbers)

    def added(rows: slice, etas: Sequence[Any]) -> Any:
        return sum(
            quantity.function(rows, etas[k * size : (k + 1) * size]) for k, (_, quantity) in enumerate(terms)
        )

    return _Scenarios([own for own, _ in terms]), Quantity(
        added,
        [
            k * len(spec.equations) + number
            for k, (_, quantity) in enumerate(terms)
            for number in quantity.numbers
        ],
    )


class _Scenarios(Law):
    """Several laws of the same rows, whose equations are numbered one law after another."""

    def __init__(self, laws: Sequence[Law]) -> None:
        super().__init__(laws[0].fit, laws[0].new)
        self.laws = laws

    def design(self, number: int) -> tuple[np.ndarray, np.ndarray | None]:
        scenario, own = divmod(number, len(self.spec.equations))
        return self.laws[scenario].design(own)

    def own(self, number: int) -> int:
        return number % len(self.spec.equations)


def _probability(
    law: Law, limits: Mapping[int, list[Any]], any_of: bool, known: Values, fixed: Values
) -> Quantity:
    targets = list(dict.fromkeys([*limits, *fixed]))
    involved = [*targets, *known, -1] if len(targets) + len(known) > 1 else targets

    def compute(rows: slice, etas: Sequence[Any]) -> Any:
        parts = dict(zip(involved, law.unpack(involved, rows, etas)))

        def odds(j: int, limit: Any, otherwise: float) -> Any:
            return (
                otherwise if limit is None else parts[j][0].log_odds_anywhere(cut(limit, rows), *parts[j][1])
            )

        def within(ranges: Mapping[int, Sequence[Any]]) -> Any:
            ends = []
            for j in targets:
                low, high = ranges.get(j, (-np.inf, np.inf))
                if j in fixed:
                    low, high = (
                        np.maximum(low, odds(j, fixed[j] - 1, 0)),
                        np.minimum(high, odds(j, fixed[j], 0)),
                    )
                ends.append((low, high))
            if len(involved) == 1:
                return Independence().box([], ends)
            return Conditioning(parts, known, targets, rows).probability(ends)

        missing = sum(np.where(np.isnan(cut(v, rows)), np.nan, 0.0) for v in (*known.values(), *stated))
        if not any_of:
            return missing + within(
                {j: (odds(j, low, -np.inf), odds(j, high, np.inf)) for j, (low, high) in limits.items()}
            )
        # None of the conditions holds where each response is above its `below` and at most its `above`.
        neither = {j: (odds(j, high, -np.inf), odds(j, low, np.inf)) for j, (low, high) in limits.items()}
        return missing + (within({}) if fixed else 1.0) - within(neither)

    stated = [limit for pair in limits.values() for limit in pair if limit is not None]
    return Quantity(compute, law.numbers(*involved))
