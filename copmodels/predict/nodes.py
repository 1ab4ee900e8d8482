"""Averaging over the values of responses, by nodes that stay where the estimate puts them.

Other coefficients change only the nodes' weights. So a design that reads a response is built once, and a
function of the responses may have steps.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from copmodels.errors import UnsupportedError
from copmodels.margins import Margin
from copmodels.margins.places import Places, gaps_between, point_masses
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.span import Span
from copmodels.predict.given import Known, with_regressors
from copmodels.predict.lead import NO_LEAD, Lead, lead_of
from copmodels.predict.quantity import cut
from copmodels.predict.scenario import Distribution, Scenario

# The usual step of the double-exponential rule, and how far it reaches.
STEP, REACH = 1 / 4, 2.75
# A count has a node at each of this many values. Any beyond share the nodes of a continuous response.
MOST_COUNTS = 100
# A value is left out where the chance of reaching it is under this.
NEGLIGIBLE = 1e-11
MOST_NODES = 20_000_000
# Each response's nodes are shifted by multiples of one of these, which fractions approach badly.
SHIFTS = (np.sqrt(5) - 1) / 2, np.sqrt(2), np.sqrt(3), np.sqrt(13), np.sqrt(7)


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


class _Part(NamedTuple):
    """Some nodes of one response: the earlier node that each follows, and what `Nodes` holds of it."""

    parents: np.ndarray
    values: np.ndarray
    sizes: np.ndarray
    copies: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, *tables: Floats) -> _Part:
        """Lay out tables of values, sizes and places, in which each earlier node has one of the `columns`."""
        values, sizes, places = (array.T for array in np.broadcast_arrays(*tables))
        parents, picked = np.nonzero((sizes > 0)[columns])
        own = columns[parents], picked
        return cls(parents, values[own], sizes[own], np.ravel_multi_index(own, sizes.shape), places[own])


def _place_of(margin: Distribution[Margin], values: np.ndarray) -> np.ndarray:
    """Return the places of some values, or NaN for point masses."""
    span = margin.family.span(values, *margin.params)
    return np.where(span.exact, span.upper, np.nan)


def _spread(
    margin: Distribution[Margin], gap: Places, offsets: np.ndarray, step: float, lead: Lead
) -> list[Floats]:
    """Return the values, sizes and places, of shape (nodes, rows), that cover a gap."""
    family, params = margin
    count = round(REACH / step)
    t = step * (np.arange(-count, count + 1)[:, None] + offsets)
    x, span = np.pi * np.sinh(t), Span.between(*np.broadcast_arrays(*map(lead.level, gap)))
    log_weights = np.log(step * np.pi * np.cosh(t)) + special.log_expit(x) + special.log_expit(-x)
    log_weights = log_weights + span.log_probability()
    places = np.asarray(lead.place(np.asarray(span.at(x))))
    values = family.value_at(places, *params)
    if family.ranked:
        # Its far quantiles are all the most extreme residual.
        places = _place_of(margin, values)
    sizes = np.exp(log_weights - family.log_density(values, *params) - lead.log_density(places))
    # A value that rounds onto the end of the support has no density to divide by.
    is_needed = np.isfinite(sizes) & (log_weights > np.log(NEGLIGIBLE) - 7)
    return [values, np.where(is_needed, sizes, 0.0), places]


def _points_and_gaps(margin: Distribution[Margin]) -> tuple[np.ndarray, Floats, list[Places]]:
    """Return the values that get a node each, in which rows they are needed, and the places that are left."""
    family, params = margin
    if not family.support.discrete:
        masses = point_masses(*margin)
        return np.array(list(masses), float)[:, None], 1.0, list(gaps_between(list(masses.values())))
    top = np.nanmax(family.value_at(np.array(-np.log(NEGLIGIBLE)), *params), initial=0.0)
    points = np.arange(min(top, MOST_COUNTS) + 1)[:, None]
    low, high = family.span(points, *params).limits()
    beyond = np.where(high[-1:] < -np.log(NEGLIGIBLE), high[-1:], np.nan)
    return (
        points,
        1.0 * (np.maximum(low, -high) < -np.log(NEGLIGIBLE)),
        [(beyond, np.inf)] * int(top > MOST_COUNTS),
    )


def _in_columns(array: Floats, columns: np.ndarray) -> np.ndarray:
    table = np.atleast_2d(array)
    return table if table.shape[1] == 1 else table[:, columns]


def _divided(margin: Distribution[Margin], gaps: list[Places], cuts: np.ndarray) -> list[Places]:
    """Return the pieces that some gaps fall into at rising values."""
    places = [margin.family.log_odds_anywhere(value, *margin.params) for value in cuts[:, None]]
    return [
        piece
        for low, high in gaps
        for piece in pairwise([low, *(np.clip(x, low, high) for x in places), high])
    ]


def _parts(
    margin: Distribution[Margin],
    columns: np.ndarray,
    offsets: np.ndarray,
    step: float,
    lead: Lead,
    cuts: np.ndarray,
) -> Iterator[_Part]:
    """Yield a response's nodes. Each earlier node takes one of the `columns` of its margin and `offsets`."""
    points, is_needed, gaps = _points_and_gaps(margin)
    gaps = _divided(margin, gaps, cuts)
    yield _Part.of(columns, points, is_needed + 0 * offsets, np.nan)
    if lead.points:
        margin = Distribution(margin.family, [_in_columns(own, columns) for own in margin.params])
        gaps = [(_in_columns(low, columns), _in_columns(high, columns)) for low, high in gaps]
        offsets, columns = offsets[:, columns], np.arange(len(columns))
    for gap in gaps:
        yield _Part.of(
            columns, *_spread(margin, gap, offsets, step / (1 + 3 * margin.family.support.discrete), lead)
        )


@quiet
def nodes_of(
    scenario: Scenario,
    worlds: Mapping[int, Scenario],
    rows: np.ndarray,
    known: Known,
    step: float = STEP,
    turns: np.ndarray | None = None,
    cuts: Known | None = None,
) -> Nodes:
    """Return nodes for some responses, each in its own world and with causes first, given the `known` ones.

    Each row shifts them by its `turns`, by default its position, so that errors at a step cancel in a mean.
    A response with `cuts` has nodes of its own between each two.
    """
    turns = rows if turns is None else turns
    alone = nodes = Nodes(np.arange(len(rows)), {}, np.ones(len(rows)), {})
    places = {
        k: np.resize(_place_of(scenario.on_rows(rows).margin(k), cut(values, rows)), len(rows))
        for k, values in known.items()
        if worlds.keys().isdisjoint([k, *scenario.spec.regressors(k)])
    }
    for number, (j, world) in enumerate(worlds.items()):
        if len(nodes.owners) * min(2 * REACH / step, MOST_COUNTS) > MOST_NODES:
            raise UnsupportedError("These responses take too many values to sum over.", "Use simulate().")
        # A margin that reads no earlier response is the same at all of a row's nodes.
        is_alone = nodes.values.keys().isdisjoint(world.spec.regressors(j))
        distinct, columns = (alone, nodes.owners) if is_alone else (nodes, np.arange(len(nodes.owners)))
        offsets = (turns[distinct.owners] * SHIFTS[number] + 0.5) % 1 - 0.5
        lead = lead_of(at_nodes(scenario, rows, nodes), j, places) if places else NO_LEAD
        margin, own_cuts = at_nodes(world, rows, distinct).margin(j), (cuts or {}).get(j, np.zeros(0))
        parts = list(_parts(margin, columns, offsets[None], step, lead, own_cuts))
        parts = [part._replace(copies=part.copies * len(parts) + k) for k, part in enumerate(parts)]
        order = np.argsort(np.concatenate([part.parents for part in parts]), kind="stable")
        own = _Part(*(np.concatenate(field)[order] for field in zip(*parts)))
        owners, values, sizes, copies = nodes.picked(own.parents)
        nodes = Nodes(owners, values | {j: own.values}, sizes * own.sizes, copies | {j: own.copies})
        places = {k: x[own.parents] for k, x in places.items()} | {j: own.places}
    return nodes


def at_nodes(scenario: Scenario, rows: np.ndarray, nodes: Nodes) -> Scenario:
    """Return the scenario with a row for each node, in which regressors have their values there."""
    return with_regressors(scenario.on_rows(rows[nodes.owners]), nodes.values)
