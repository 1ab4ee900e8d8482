"""Bringing the plain state of an older format up to date, as far as that needs no model."""

from copmodels.formula.state import State
from copmodels.storage.archive import FORMAT_VERSION

# Format 1 named results and families by their classes.
_KINDS = {"CopulaRegressionResults": "regression", "SUQRResults": "suqr", "PathResults": "path"}
_PACKAGED = {
    "ALD", "AMH", "BB1", "BB7", "Bernoulli", "Beta", "Clayton", "Empirical", "FGM", "Fisk", "Frank", "GEV",
    "Galambos", "Gamma", "Gaussian", "GaussianExchangeable", "Gumbel", "GumbelL", "GumbelR", "Independence",
    "InverseGaussian", "Joe", "Kumaraswamy", "LogNormal", "Logistic", "MBUR", "NegativeBinomial", "Normal",
    "Ordinal", "Plackett", "Poisson", "StudentT", "StudentTExchangeable", "Weibull",
}  # fmt: skip


def format_of(state: State) -> int:
    """Return the format of the state of a model or of results. A pickle holds one without its archive."""
    return state.get("format", 1)


def kind_of(state: State) -> str | None:
    """Return the tag of the results that a state holds, if it holds any."""
    return _KINDS.get(state.get("kind", "")) if format_of(state) == 1 else state.get("kind")


def _family(saved: State) -> State:
    own_class = None if saved["class"] in _PACKAGED else saved["class"]
    return {"name": saved["name"], "own_class": own_class, "options": saved.get("options", {})}


def upgraded_model(state: State) -> State:
    """Return a model's state in the present format.

    Format 1 saved nothing that its designs learned, and its formulas keep their old meaning.
    """
    if format_of(state) == FORMAT_VERSION:
        return state
    return {
        **state,
        "sample": {
            **state["sample"],
            "transforms": {},
            "designs": [],
            "fingerprint": None,
            "growth": {},
            "legacy": True,
        },
        "margins": [_family(margin) for margin in state["margins"]],
        "copula": _family(state["copula"]),
    }
