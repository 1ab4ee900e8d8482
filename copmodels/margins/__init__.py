"""Marginal distributions: one class for each, and `get` to find them by name."""

from typing import Any

from copmodels.calls import fitting_options
from copmodels.errors import InputError, choose
from copmodels.margins.amounts import Dagum, GeneralizedGamma, SinghMaddala
from copmodels.margins.base import Margin, Observed, QuantileMargin
from copmodels.margins.binomial import BetaBinomial, Binomial
from copmodels.margins.discrete import Bernoulli, NegativeBinomial, Ordinal, Poisson
from copmodels.margins.masses import Hurdle, Inflated, ZeroTruncated
from copmodels.margins.positive import Fisk, Gamma, InverseGaussian, LogNormal, Weibull
from copmodels.margins.ranked import ALD, Empirical
from copmodels.margins.real import GEV, GumbelL, GumbelR, Logistic, Normal, StudentT
from copmodels.margins.splines import Spline, SplinePH, SplinePO
from copmodels.margins.support import COUNTS, POSITIVE, REAL, UNIT, Support
from copmodels.margins.tails import GPD, Pearson3, SkewT
from copmodels.margins.tweedie import Tweedie
from copmodels.margins.unit import MBUR, Beta, Kumaraswamy
from copmodels.numerics.parameters import LINKS, UNIT_LINKS, Parameter
from copmodels.spellings import value_advice

__all__ = [
    "ALD", "COUNTS", "GEV", "LINKS", "MBUR", "POSITIVE", "REAL", "REGISTRY", "UNIT", "Bernoulli", "Beta",
    "BetaBinomial", "Binomial", "Dagum", "Empirical", "Fisk", "Gamma", "GeneralizedGamma", "GumbelL",
    "GumbelR", "Hurdle", "Inflated", "InverseGaussian", "Kumaraswamy", "LogNormal", "Logistic", "Margin",
    "NegativeBinomial", "Normal", "Observed", "Ordinal", "Parameter", "Poisson", "QuantileMargin",
    "SinghMaddala", "Spline", "SplinePH", "SplinePO", "StudentT", "Support", "Tweedie", "Weibull",
    "ZeroTruncated", "GPD", "Pearson3", "SkewT", "get", "register",
]  # fmt: skip

REGISTRY: dict[str, type[Margin]] = {
    family.name: family
    for family in (
        MBUR, Kumaraswamy, Beta, ALD, Normal, Logistic, GumbelR, GumbelL, LogNormal, StudentT, GEV, Gamma,
        InverseGaussian, Weibull, Fisk, Bernoulli, Ordinal, Poisson, NegativeBinomial, Empirical, Tweedie,
        Dagum, SinghMaddala, GeneralizedGamma, Binomial, BetaBinomial, Spline, SplinePH, SplinePO,
        GPD, Pearson3, SkewT,
    )
}  # fmt: skip

PREFIXES = {
    "zero_one_inflated_": lambda base: Inflated(base, (0, 1)),
    "zero_inflated_": Inflated,
    "one_inflated_": lambda base: Inflated(base, (1,)),
    "zero_truncated_": ZeroTruncated,
    "hurdle_": Hurdle,
}

# Other names that can mean only one model: ours, and any link that they imply.
SYNONYMS: dict[str, tuple[str, str | None]] = {
    "gaussian": ("normal", None),
    **{link: ("bernoulli", link) for link in UNIT_LINKS},
}


def register(family: type[Margin]) -> type[Margin]:
    """Make a margin class known by its `name`, to formulas and to saved results. Works as a decorator."""
    REGISTRY[family.name] = family
    return family


def get(
    name: str | Margin | type[Margin], link: str | None = None, q: float | None = None, **options: Any
) -> Margin:
    """Return a margin.

    Parameters
    ----------
    name : str or Margin
        A family's name, in any letter case, perhaps after ``zero_inflated_``, ``one_inflated_``,
        ``zero_one_inflated_``, ``zero_truncated_`` or ``hurdle_``. ``"gaussian"`` is ``"normal"``, and a
        link such as ``"probit"`` is ``"bernoulli"`` with that link.
    link : str, optional
        The link of its first parameter.
    q : float, optional
        The level, for a margin that models a quantile.
    **options
        Other arguments of the family's class, such as a spline's ``knots``.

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
        if name.strip().lower() in SYNONYMS.keys() - REGISTRY.keys():
            ours, implied = SYNONYMS[name.strip().lower()]
            if link and implied and link.lower() != implied:
                raise InputError(f"The margin {name!r} has its own link. Write {ours!r} with link={link!r}.")
            return get(ours, link or implied, q, **options)
    family = name if isinstance(name, type) else REGISTRY[choose("margin", name, REGISTRY)]
    if not issubclass(family, Margin):
        remedy = value_advice("margin", family, REGISTRY) or "Subclass copmodels.margins.Margin."
        raise InputError(f"{family.__name__} is not a margin.", remedy)
    if options:
        fitting_options(family, (), options)
    margin = family(link=link, **options) if link else family(**options)  # type: ignore[arg-type]
    return margin if q is None else margin.at_level(q)
