"""Averaging over the values of responses, by nodes that stay where the estimate puts them.

Other coefficients change only the nodes' weights. So a design that reads a response is built once, and a
function of the responses may have steps.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from copmodels.errors import UnsupportedError
from copmodels.margins import Margin
from copmodels.margins.places import Places, gaps_between, point_masses
from copmodels.numerics.branches import quiet
from copmodels.numerics.span import Span
from copmodels.predict.given import with_regressors
from copmodels.predict.scenario import Distribution, Scenario

# The usual step of the double-exponential rule, and how far it reaches.
STEP, REACH = 1 / 4, 2.75
# A count has a node at each of this many values. Any beyond share the nodes of a continuous response.
MOST_COUNTS = 100
# A value is left out where the chance of reaching it is under this.
NEGLIGIBLE = 1e-11
MOST_NODES = 20_000_000
GOLDEN = (np.sqrt(5) - 1) / 2


class Nodes(NamedTuple):
    """Values of some responses.

    Attributes
    ----------
    owners : ndarray of int
        The row that each node belongs to.
    values : dict
        By position, each response's value at each node.
    sizes : ndarray
        What each node's density, or probability, is multiplied by to give its weight.
    copies : dict
        For each response, a number that nodes share if they have the same value in the same margin.
    """

    owners: np.ndarray
    values: dict[int, np.ndarray]
    sizes: np.ndarray
    copies: dict[int, np.ndarray]

    def picked(self, positions: np.ndarray) -> Nodes:
        """Return some of the nodes, which may repeat."""
        values, copies = (
            {j: own[positions] for j, own in part.items()} for part in (self.values, self.copies)
        )
        return Nodes(self.owners[positions], values, self.sizes[positions], copies)


def _spread(margin: Distribution[Margin], gap: Places, offsets: np.ndarray, step: float) -> list[np.ndarray]:
    """Return the values and sizes, of shape (nodes, rows), that cover some places."""
    family, params = margin
    count = round(REACH / step)
    t = step * (np.arange(-count, count + 1)[:, None] + offsets)
    x, span = np.pi * np.sinh(t), Span.between(*np.broadcast_arrays(*gap))
    log_weights = np.log(step * np.pi * np.cosh(t)) + special.log_expit(x) + special.log_expit(-x)
    log_weights = log_weights + span.log_probability()
    values = family.value_at(np.asarray(span.at(x)), *params)
    sizes = np.exp(log_weights - family.log_density(values, *params))
    # A value that rounds onto the end of the support has no density to divide by.
    return [values, np.where(np.isfinite(sizes) & (log_weights > np.log(NEGLIGIBLE) - 7), sizes, 0.0)]


def _of_margin(margin: Distribution[Margin], offsets: np.ndarray, step: float) -> list[np.ndarray]:
    """Return one response's values and sizes, of shape (nodes, rows). A needless node has size 0."""
    family, params = margin
    if family.support.discrete:
        top = np.nanmax(family.value_at(np.array(-np.log(NEGLIGIBLE)), *params), initial=0.0)
        points = np.arange(min(top, MOST_COUNTS) + 1)[:, None]
        low, high = family.span(points, *params).limits()
        is_needed = np.maximum(low, -high) < -np.log(NEGLIGIBLE)
        beyond = np.where(high[-1:] < -np.log(NEGLIGIBLE), high[-1:], np.inf)
        gaps = [(beyond, np.inf)] if top > MOST_COUNTS else []
        parts = [[points, 1.0 * is_needed], *(_spread(margin, gap, offsets, step / 4) for gap in gaps)]
        for part in parts[1:]:
            part[1] = np.where(np.isfinite(beyond), part[1], 0.0)
    else:
        masses = point_masses(*margin)
        parts = [[np.array([[value]]), np.ones((1, 1))] for value in masses]
        parts += [_spread(margin, gap, offsets, step) for gap in gaps_between(list(masses.values()))]
    return [np.vstack(both) for both in zip(*(np.broadcast_arrays(*part, offsets)[:2] for part in parts))]


@quiet
def nodes_of(
    scenarios: Mapping[int, Scenario], rows: np.ndarray, step: float = STEP, staggered: bool = True
) -> Nodes:
    """Return nodes for some responses, each in its own scenario, and with causes first.

    Where they are `staggered` from row to row, the errors that a step causes cancel in a mean.
    """
    alone = nodes = Nodes(np.arange(len(rows)), {}, np.ones(len(rows)), {})
    for number, (j, scenario) in enumerate(scenarios.items()):
        if len(nodes.owners) * min(2 * REACH / step, MOST_COUNTS) > MOST_NODES:
            raise UnsupportedError("These responses take too many values to sum over.", "Use simulate().")
        # A margin that reads no earlier response is the same at all of a row's nodes.
        is_alone = nodes.values.keys().isdisjoint(scenario.spec.regressors(j))
        distinct, places = (alone, nodes.owners) if is_alone else (nodes, np.arange(len(nodes.owners)))
        margin = at_nodes(scenario, rows, distinct).margin(j)
        turns = (rows[distinct.owners] * GOLDEN ** (1 / (number + 1))) % 1 - 0.5
        values, sizes = (array.T for array in _of_margin(margin, turns[None] * staggered, step))
        parents, picked = np.nonzero((sizes > 0)[places])
        (owners, known, before, copies), own = nodes.picked(parents), (places[parents], picked)
        copies[j] = np.ravel_multi_index(own, sizes.shape)
        nodes = Nodes(owners, known | {j: values[own]}, before * sizes[own], copies)
    return nodes


def at_nodes(scenario: Scenario, rows: np.ndarray, nodes: Nodes) -> Scenario:
    """Return the scenario with a row for each node, in which regressors have their values there."""
    return with_regressors(scenario.on_rows(rows[nodes.owners]), nodes.values)
