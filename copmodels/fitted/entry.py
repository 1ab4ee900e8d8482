"""Refusing the models in which the probability of a delayed entry is not known."""

from copmodels.errors import UnsupportedError
from copmodels.fitted.specification import Specification

APART = "Give copula='independence', under which each response needs only its own entry."


def require_known_entry(spec: Specification) -> None:
    """Refuse a copula unless it gives the probability that a row enters at all."""
    late = spec.data.delayed
    if not late or not spec.likelihood.is_joined:
        return
    if len(spec.responses) > 2:
        raise UnsupportedError(
            "Delayed entry takes at most two responses under a copula: more are fitted by pairs, which "
            "cannot allow for the entry of a third.",
            f"Fit two at a time. Or: {APART}",
        )
    if spec.data.has_gaps:
        raise UnsupportedError(
            "Delayed entry cannot be combined with rows that lack a response, whose chance of entering is "
            "not known.",
            f"Use the rows that have both. Or: {APART}",
        )
    for j in filter(spec.regressors, late):
        raise UnsupportedError(
            f"{spec.responses[j]!r} has delayed entry and a response among its regressors, so its chance of "
            "entering does not follow from the copula.",
            APART,
        )
