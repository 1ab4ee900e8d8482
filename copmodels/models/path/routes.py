"""Wright's rules: the routes between two variables, and the effects that are their sums."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from copmodels.errors import UnsupportedError
from copmodels.models.path.structure import Structure
from copmodels.models.path.system import Derived, Point, System

EFFECTS = ("direct", "mediated", "correlated", "indirect", "total")
KINDS = EFFECTS[:3]
# At a given value of a moderator there is no correlation to split, so only these effects are left.
DIRECTED = ("direct", "mediated", "directed")
MAX_ROUTES = 50_000


def sources_of(structure: Structure, response: int) -> list[int]:
    """Return the columns other than written products, a response and those that it leads to."""
    written = structure.products.keys() - structure.named_products
    return [v for v in np.flatnonzero(~structure.reach()[:, response]).tolist() if v not in written]


def _crossing(structure: Structure, source: int, point: Point) -> list[Point]:
    """Return the points over which a source's slopes average to the effect of moving it."""
    return [{**point, **held} for held in structure.switches.get(source, [{}])]


def has_mediator(structure: Structure, response: int) -> bool:
    """Tell whether a route of several arrows leads to a response."""
    return any(structure.causes[v] for v in structure.causes[response])


def effect_names(structure: Structure, response: int) -> list[str]:
    """Return `EFFECTS` and, if the response has a mediator, ``directed``: direct plus mediated."""
    return [*EFFECTS, "directed"] if has_mediator(structure, response) else list(EFFECTS)


def _has_back_route(structure: Structure, source: int, response: int) -> bool:
    """Tell whether two variables share a cause, have causes that are correlated, or may go with a product."""
    behind, beside = structure.reach()[source], structure.reach(without=source)[response]
    return bool(structure.products or structure.linked[np.ix_(behind, beside)].any())


def effects_function(
    structure: Structure, response: int, names: Sequence[str], standardized: bool, points: Sequence[Point]
) -> Derived:
    """Return the map to some effects, laid end to end by source, then by effect, then by point."""
    sources = sources_of(structure, response)
    # What the diagram rules out must be exactly zero, or its rounding error would pass for an estimate.
    is_linked = np.array([_has_back_route(structure, source, response) for source in sources])

    def slopes(system: System, point: Point) -> np.ndarray:
        arrows = system.arrows(point)
        direct, mediated = arrows[:, response], np.zeros(arrows.shape[:2])
        for v in reversed(range(response)):
            mediated += (direct[:, v] + mediated[:, v])[:, None] * arrows[:, v]
        return np.stack([direct[:, sources], mediated[:, sources]])

    def at_point(system: System, point: Point) -> np.ndarray:
        direct, mediated = slopes(system, point)
        directed = direct + mediated
        for j, v in ((j, v) for j, v in enumerate(sources) if v in structure.switches):
            # A cause that moderates its own route has one total, wherever its two parts are taken.
            moved = np.mean([slopes(system, held)[..., j] for held in _crossing(structure, v, point)], axis=0)
            directed[:, j] = moved.sum(axis=0)
            if v not in point:
                direct[:, j], mediated[:, j] = moved
        correlated = np.where(is_linked, system.correlation[:, response, sources] - direct - mediated, 0.0)
        indirect = mediated + correlated
        parts = direct, mediated, correlated, indirect, direct + indirect, directed
        known, ratios = (
            dict(zip([*EFFECTS, "directed"], parts)),
            system.ratios(sources, [response], standardized),
        )
        return np.stack([known[name] * ratios for name in names], axis=-1)

    def effects(system: System) -> np.ndarray:
        return np.stack([at_point(system, point) for point in points], axis=-1).reshape(len(system.paths), -1)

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
        [v for v, causes in enumerate(structure.causes) if u in causes] for u in range(structure.size)
    ]
    if source in structure.products:
        children[source], directed = [v for v in structure.responses if source in structure.parents[v]], True
    mates, reach = [np.flatnonzero(row).tolist() for row in structure.linked], structure.reach()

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
        for parent in () if directed else structure.causes[back[-1]]:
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
        causes = {*structure.causes[response], *structure.parents[response]}
        walks = (Route((v,), (v, response)) for v in sources if v in causes)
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


class _Products:
    """The products of the coefficients along some routes."""

    def __init__(self, routes: Sequence[Route]) -> None:
        arrows = [[*pairwise(route.back), *pairwise(route.forth[::-1])] for route in routes]
        longest = max(map(len, arrows), default=0)
        padded = np.array([own + [(-1, -1)] * (longest - len(own)) for own in arrows], int)
        self._targets, self._sources = padded.reshape(len(routes), longest, 2).transpose(2, 0, 1)
        self._firsts, self._lasts = [r.back[0] for r in routes], [r.forth[-1] for r in routes]
        self._moved = np.array([-1 if r.kind == "correlated" else r.back[0] for r in routes], int)
        self._tops = np.array([(r.back[-1], r.forth[0]) for r in routes], int).reshape(-1, 2).T

    def _along(self, arrows: np.ndarray, chosen: np.ndarray | slice) -> np.ndarray:
        targets, sources = self._targets[chosen], self._sources[chosen]
        return np.where(targets < 0, 1.0, arrows[:, targets, sources]).prod(axis=-1)

    def __call__(self, system: System, standardized: bool, point: Point) -> np.ndarray:
        """Return them with shape (batch, routes)."""
        values, (back, forth) = self._along(system.arrows(point), slice(None)), self._tops
        for v in system.structure.switches.keys() - point.keys():
            crossed, own = map(system.arrows, _crossing(system.structure, v, point)), self._moved == v
            values[:, own] = np.mean([self._along(arrows, own) for arrows in crossed], axis=0)
        values *= np.where(back != forth, system.residual[:, back, forth], 1.0)
        return values * system.ratios(self._firsts, self._lasts, standardized)


def routes_function(routes: Sequence[Route], standardized: bool, points: Sequence[Point]) -> Derived:
    """Return the map to each route's product at each point."""
    along = _Products(routes)

    def products(system: System) -> np.ndarray:
        values = [along(system, standardized, point) for point in points]
        return np.stack(values, axis=-1).reshape(len(system.paths), -1)

    return products


def moderated(structure: Structure, routes: Sequence[Route]) -> list[tuple[Route, int]]:
    """Return each directed route with each column that moderates one of its arrows."""
    found = (
        (route, v)
        for route in routes
        for arrow in pairwise(route.forth)
        for v in structure.moderators(*arrow)
    )
    return list(dict.fromkeys(found))


def is_focal(structure: Structure, route: Route, moderator: int) -> bool:
    """Tell whether a route's own arrow is the one that a product is read as moderating."""
    return any(
        structure.focus(u) == source and moderator in structure.bases(u)
        for source, target in pairwise(route.forth)
        for u in structure.parents[target]
        if u in structure.products
    )


def indices_function(
    pairs: Sequence[tuple[Route, int]], standardized: bool, middles: Mapping[int, float]
) -> Derived:
    """Return the map to the slope of each route's product by its moderator (Hayes 2015).

    That is at the moderator's mean or, for one of two values, at their `middles`, where it is their contrast.
    """

    def indices(system: System) -> np.ndarray:
        values = np.empty((len(system.paths), len(pairs)))
        for j, (route, v) in enumerate(pairs):
            centre, half = middles.get(v, system.means[:, v]), system.scales[:, v] / 2
            low, high = (
                _Products([route])(system, standardized, {v: centre + by})[:, 0] for by in (-half, half)
            )
            values[:, j] = (high - low) / (1.0 if standardized else system.spreads[:, v])
        return values

    return indices
