"""Wright's rules: the routes between two variables, and the effects that are their sums."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from copmodels.errors import UnsupportedError
from copmodels.models.path.structure import Derived, Structure

EFFECTS = ("direct", "mediated", "correlated", "indirect", "total")
KINDS = EFFECTS[:3]
MAX_ROUTES = 50_000


def sources_of(structure: Structure, response: int) -> list[int]:
    """Return the variables other than a response and those that it leads to."""
    return np.flatnonzero(~structure.reach()[:, response]).tolist()


def effect_names(structure: Structure, response: int) -> list[str]:
    """Return `EFFECTS` and, if the response has a mediator, ``directed``: direct plus mediated."""
    has_mediator = any(structure.parents[v] for v in structure.parents[response])
    return [*EFFECTS, "directed"] if has_mediator else list(EFFECTS)


def _has_back_route(structure: Structure, source: int, response: int) -> bool:
    """Tell whether two variables share a cause, or have causes that are correlated."""
    behind, beside = structure.reach()[source], structure.reach(without=source)[response]
    return any(behind[block].any() and beside[block].any() for block in structure.blocks)


def effects_function(structure: Structure, response: int) -> Derived:
    """Return the map from correlation matrices to each source's effects, laid end to end."""
    sources, names = sources_of(structure, response), effect_names(structure, response)
    # What the diagram rules out must be exactly zero, or its rounding error would pass for an estimate.
    is_linked = np.array([_has_back_route(structure, source, response) for source in sources])

    def effects(correlation: np.ndarray) -> np.ndarray:
        paths = structure.decompose(correlation)[0]
        direct, mediated = paths[:, response], np.zeros(paths.shape[:2])
        for v in reversed(range(response)):
            mediated += (direct[:, v] + mediated[:, v])[:, None] * paths[:, v]
        direct, mediated = direct[:, sources], mediated[:, sources]
        correlated = np.where(is_linked, correlation[:, response, sources] - direct - mediated, 0.0)
        indirect = mediated + correlated
        parts = direct, mediated, correlated, indirect, direct + indirect, direct + mediated
        return np.stack(parts[: len(names)], axis=-1).reshape(len(paths), -1)

    return effects


class Route(NamedTuple):
    """A route that runs against the arrows along `back`, and then with them along `forth`.

    The two meet in one variable, or else a correlation joins their ends.
    """

    back: tuple[int, ...]
    forth: tuple[int, ...]

    @property
    def is_bridged(self) -> bool:
        return self.back[-1] != self.forth[0]

    @property
    def kind(self) -> str:
        if self.is_bridged or len(self.back) > 1:
            return "correlated"
        return "direct" if len(self.forth) == 2 else "mediated"

    def label(self, names: Sequence[str]) -> str:
        """Spell the route with arrows, as in ``m <- x -> y``."""
        back, forth = ([names[v] for v in part] for part in self)
        if self.is_bridged:
            return " <- ".join(back) + " <-> " + " -> ".join(forth)
        return " -> ".join([" <- ".join(back), *forth[1:]])


def _walk(structure: Structure, source: int, response: int, directed: bool) -> Iterator[Route]:
    """Yield the routes between two variables that pass through no variable twice."""
    children = [
        [v for v, parents in enumerate(structure.parents) if u in parents] for u in range(structure.size)
    ]
    mates, reach = {v: block for block in structure.blocks for v in block}, structure.reach()

    def descend(forth: tuple[int, ...], leads: set[int]) -> Iterator[tuple[int, ...]]:
        if forth[-1] == response:
            yield forth
        for child in leads.intersection(children[forth[-1]]):
            yield from descend((*forth, child), leads)

    def climb(back: tuple[int, ...]) -> Iterator[Route]:
        # Only variables that still lead to the response are entered, which keeps the search short.
        leads = {response}
        for v in reversed(range(response)):
            if v not in back and leads.intersection(children[v]):
                leads.add(v)
        for top in [back[-1], *(() if directed else leads.intersection(mates[back[-1]]))]:
            yield from (Route(back, forth) for forth in descend((top,), leads))
        for parent in () if directed else structure.parents[back[-1]]:
            if any(leads.intersection(mates[cause]) for cause in np.flatnonzero(reach[parent]).tolist()):
                yield from climb((*back, parent))

    return climb((source,))


def find_routes(
    structure: Structure, sources: Sequence[int], response: int, kinds: Sequence[str], limit: int = MAX_ROUTES
) -> list[Route]:
    """Return the routes of some kinds into a response: by source, then by kind, the shortest first."""
    walks = (
        route for source in sources for route in _walk(structure, source, response, "correlated" not in kinds)
    )
    if kinds == ["direct"]:
        walks = (Route((v,), (v, response)) for v in sources if v in structure.parents[response])
    routes = list(islice(walks, limit + 1))
    if len(routes) > limit:
        raise UnsupportedError(
            f"More than {limit:,} routes lead to {structure.names[response]!r}. Ask for one source or kind, "
            "or use effects(), which sums them all."
        )
    return sorted(
        (route for route in routes if route.kind in kinds),
        key=lambda r: (sources.index(r.back[0]), KINDS.index(r.kind), len(r.back + r.forth), r),
    )


def routes_function(structure: Structure, routes: Sequence[Route]) -> Derived:
    """Return the map from correlation matrices to the product of the coefficients along each route."""

    def products(correlation: np.ndarray) -> np.ndarray:
        paths, residual = structure.decompose(correlation)
        values = np.ones((len(routes), len(paths)))
        for value, route in zip(values, routes):
            for target, source in (*pairwise(route.back), *pairwise(route.forth[::-1])):
                value *= paths[:, target, source]
            if route.is_bridged:
                value *= residual[:, route.back[-1], route.forth[0]]
        return values.T

    return products
