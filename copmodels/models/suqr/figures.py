"""Figures of a posterior: its chains, its marginal distributions, and the residuals that the copula joins."""

import numpy as np
from matplotlib.figure import Figure

from copmodels.arguments import Names, as_list
from copmodels.errors import UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.fitted.keys import Role
from copmodels.models.suqr.posterior import Posterior, draws_frame
from copmodels.predict.dependence import tested_pairs
from copmodels.predict.residuals import residuals
from copmodels.reporting.figures.canvas import Canvas
from copmodels.reporting.plotting import painters

MOST_PANELS = 12


def _chosen(posterior: Posterior, names: Names) -> dict[str, np.ndarray]:
    """Return the named draws; by default, those of the dependence and of the first coefficients."""
    natural, every = posterior.natural, dict(zip(posterior.spec.names, posterior.named_draws.T))
    every |= natural.columns
    if names is None:
        dependence = natural.dependence[: MOST_PANELS // 2]
        located = [key.name for key in posterior.keys if key.role is Role.LOCATION]
        names = located[: MOST_PANELS - len(dependence)] + dependence or list(natural.columns)
    known = list(every)
    return {
        name: every[name] for name in (known[find_name(name, known, "parameter")] for name in as_list(names))
    }


def trace_figure(posterior: Posterior, canvas: Canvas, names: Names = None) -> Figure:
    """Draw four chains of each named parameter: those whose means lie furthest apart, and two between."""
    chosen, count = _chosen(posterior, names), len(posterior.run.draws)
    spaced = np.linspace(0, count - 1, min(count, painters.MAX_CHAINS)).round().astype(int)
    with canvas.panels(len(chosen)) as (figure, axes):
        for panel, (name, draws) in zip(axes, chosen.items()):
            chains = draws.reshape(count, -1)
            painters.traces(panel, chains[np.argsort(chains.mean(axis=1))[spaced]], title=canvas.labels(name))
    return figure


def posterior_figure(posterior: Posterior, canvas: Canvas, names: Names = None) -> Figure:
    """Draw a histogram of each named parameter, with its mean and credible interval."""
    chosen = _chosen(posterior, names)
    with canvas.panels(len(chosen)) as (figure, axes):
        for panel, (name, row) in zip(
            axes, draws_frame(posterior.uncertainty, chosen, canvas.alpha).iterrows()
        ):
            ends = row["lower"], row["upper"]
            painters.distribution(panel, chosen[name], row["estimate"], ends, title=canvas.labels(name))
    return figure


def residual_scatter_figure(posterior: Posterior, canvas: Canvas) -> Figure:
    """Draw pairs of responses' residuals as the probabilities that the copula sees."""
    names = list(map(canvas.labels, posterior.spec.responses))
    if len(names) < 2:
        raise UnsupportedError("A scatter of residuals needs two or more responses, and the model has one.")
    u, pairs = (
        residuals(posterior, "pit", 0).to_numpy().T,
        tested_pairs(posterior.spec.copula, len(names))[:MOST_PANELS],
    )
    with canvas.panels(len(pairs)) as (figure, axes):
        for panel, (i, j) in zip(axes, pairs):
            painters.curves(panel, points=(u[i], u[j]), xlabel=names[i], ylabel=names[j])
            panel.set(xlim=(0, 1), ylim=(0, 1))
    return figure
