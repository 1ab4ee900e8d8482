"""Marginal distributions: one class for each, and `get` to find them by name."""

from copmodels.errors import InputError, choose
from copmodels.margins.base import Margin, Observed, QuantileMargin
from copmodels.margins.discrete import Bernoulli, NegativeBinomial, Ordinal, Poisson
from copmodels.margins.masses import Inflated, ZeroTruncated
from copmodels.margins.positive import Fisk, Gamma, InverseGaussian, LogNormal, Weibull
from copmodels.margins.ranked import ALD, Empirical
from copmodels.margins.real import GEV, GumbelL, GumbelR, Logistic, Normal, StudentT
from copmodels.margins.support import COUNTS, POSITIVE, REAL, UNIT, Support
from copmodels.margins.unit import MBUR, Beta, Kumaraswamy
from copmodels.numerics.parameters import LINKS, Parameter

__all__ = [
    "ALD", "COUNTS", "GEV", "LINKS", "MBUR", "POSITIVE", "REAL", "REGISTRY", "UNIT", "Bernoulli", "Beta",
    "Empirical", "Fisk", "Gamma", "GumbelL", "GumbelR", "Inflated", "InverseGaussian", "Kumaraswamy",
    "LogNormal", "Logistic", "Margin", "NegativeBinomial", "Normal", "Observed", "Ordinal", "Parameter",
    "Poisson", "QuantileMargin", "StudentT", "Support", "Weibull", "ZeroTruncated", "get", "register",
]  # fmt: skip

REGISTRY: dict[str, type[Margin]] = {
    family.name: family
    for family in (
        MBUR, Kumaraswamy, Beta, ALD, Normal, Logistic, GumbelR, GumbelL, LogNormal, StudentT, GEV, Gamma,
        InverseGaussian, Weibull, Fisk, Bernoulli, Ordinal, Poisson, NegativeBinomial, Empirical,
    )
}  # fmt: skip

PREFIXES = {
    "zero_one_inflated_": lambda base: Inflated(base, (0, 1)),
    "zero_inflated_": Inflated,
    "one_inflated_": lambda base: Inflated(base, (1,)),
    "zero_truncated_": ZeroTruncated,
}


def register(family: type[Margin]) -> type[Margin]:
    """Make a margin class known by its `name`, to formulas and to saved results. Works as a decorator."""
    REGISTRY[family.name] = family
    return family


def get(
    name: str | Margin | type[Margin], link: str | None = None, q: float | None = None, **options: int
) -> Margin:
    """Return a margin.

    Parameters
    ----------
    name : str or Margin
        A family's name, in any letter case, perhaps after ``zero_inflated_``, ``one_inflated_``,
        ``zero_one_inflated_`` or ``zero_truncated_``.
    link : str, optional
        The link of its first parameter.
    q : float, optional
        The level, for a margin that models a quantile.
    **options
        Other arguments of the family's class.

    Returns
    -------
    Margin
    """
    if isinstance(name, Margin):
        return name
    if isinstance(name, str):
        for prefix, wrap in PREFIXES.items():
            if name.strip().lower().startswith(prefix):
                return wrap(get(name.strip()[len(prefix) :], link, q, **options))
    family = name if isinstance(name, type) else REGISTRY[choose("margin", name, REGISTRY)]
    if not issubclass(family, Margin):
        raise InputError(f"{family.__name__} is not a margin. Subclass copmodels.margins.Margin.")
    margin = family(link=link, **options) if link else family(**options)  # type: ignore[arg-type]
    return margin if q is None else margin.at_level(q)
