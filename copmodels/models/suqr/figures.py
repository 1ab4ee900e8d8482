"""Figures of a posterior: its chains, its marginal distributions, and the residuals that the copula joins."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from copmodels.errors import UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.inference.diagnostics import probabilities
from copmodels.inference.goodness import tested_pairs
from copmodels.models.suqr.checks import draws_table, natural_draws
from copmodels.models.suqr.posterior import Posterior
from copmodels.reporting.plotting import painters
from copmodels.reporting.plotting.style import panels

MOST_PANELS = 12
Names = str | Sequence[str] | None
Rename = Callable[[str], str]


def _chosen(posterior: Posterior, names: Names) -> dict[str, np.ndarray]:
    """Return the named draws; by default, those of the dependence and of the first coefficients."""
    natural = natural_draws(posterior)
    if names is None:
        dependence = [name for name in natural if name.startswith(("theta", "rho(", "df", "delta"))]
        spec = posterior.spec
        first = [
            f"{e.label}:{name}"
            for e in spec.equations
            if e.label in spec.responses
            for name in e.design.names
        ]
        dependence = dependence[: MOST_PANELS // 2]
        names = list(dict.fromkeys(first[: MOST_PANELS - len(dependence)] + dependence)) or list(natural)
    every = dict(zip(posterior.spec.names, posterior.flat.T)) | natural
    known = list(every)
    wanted = [
        known[find_name(name, known, "parameter")] for name in ([names] if isinstance(names, str) else names)
    ]
    return {name: every[name] for name in wanted}


def trace_figure(
    posterior: Posterior, names: Names = None, ax: Any = None, *, pyplot: bool = True, rename: Rename = str
) -> Figure:
    """Draw four chains of each named parameter: those whose means lie furthest apart, and two between."""
    chosen, count = _chosen(posterior, names), len(posterior.run.draws)
    with panels(len(chosen), ax, pyplot=pyplot) as (figure, axes):
        for panel, (name, draws) in zip(axes, chosen.items()):
            chains = draws.reshape(count, -1)
            spaced = np.linspace(0, count - 1, min(count, 4)).round().astype(int)
            painters.traces(panel, chains[np.argsort(chains.mean(axis=1))[spaced]], title=rename(name))
    return figure


def posterior_figure(
    posterior: Posterior,
    names: Names = None,
    alpha: float = 0.05,
    ax: Any = None,
    *,
    pyplot: bool = True,
    rename: Rename = str,
) -> Figure:
    """Draw a histogram of each named parameter, with its mean and credible interval."""
    chosen = _chosen(posterior, names)
    with panels(len(chosen), ax, pyplot=pyplot) as (figure, axes):
        for panel, (name, draws) in zip(axes, chosen.items()):
            row = draws_table(draws[:, None], [name], alpha).iloc[0]
            painters.distribution(
                panel, draws, row["estimate"], (row["lower"], row["upper"]), title=rename(name)
            )
    return figure


def residual_scatter_figure(
    posterior: Posterior, ax: Any = None, *, pyplot: bool = True, rename: Rename = str
) -> Figure:
    """Draw pairs of responses' residuals as the probabilities that the copula sees."""
    names = posterior.spec.responses
    if len(names) < 2:
        raise UnsupportedError("A scatter of residuals needs two or more responses, and the model has one.")
    u, pairs = special.expit(probabilities(posterior.fit, 0)), tested_pairs(len(names))[:MOST_PANELS]
    with panels(len(pairs), ax, pyplot=pyplot) as (figure, axes):
        for panel, (i, j) in zip(axes, pairs):
            painters.curves(panel, points=(u[i], u[j]), xlabel=rename(names[i]), ylabel=rename(names[j]))
            panel.set(xlim=(0, 1), ylim=(0, 1))
    return figure
