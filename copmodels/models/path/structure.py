"""The graph of a path model: which columns it has, and which arrows and correlations join them."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, product

import numpy as np
from scipy.sparse.csgraph import connected_components

from copmodels.errors import FormulaError
from copmodels.fitted.keys import CoefficientKey, Kind, Role, distinct
from copmodels.formula.expressions import syntax
from copmodels.models.path.diagram import Diagram
from copmodels.numerics.products import Product

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Structure:
    """A recursive system of columns, numbered so that every path runs forwards.

    A factor has a column for each contrast, and an interaction one for each product of its factors' columns.
    A product that involves a response is no cause of its own: it may go with all that is before it.

    Attributes
    ----------
    names : list of str
        The columns, the exogenous ones first.
    parents : list of list of int
        The regressors of each.
    links : list of pairs
        The columns whose values, or residuals, are freely correlated.
    responses : list of int
        The columns that have an equation, in the order of the formula.
    products : dict of Product
    covariates : list of int
        The first few columns, which are conditioned on.
    terms : list of tuple of str
        The factors that each column comes from.
    switches : dict
        For each two-valued covariate in a product of a response, the points on the way from one value to
        the other at which slopes average to the effect of that move.
    """

    names: list[str]
    parents: list[list[int]]
    links: list[Pair]
    responses: list[int]
    products: dict[int, Product]
    covariates: list[int]
    terms: list[tuple[str, ...]]
    switches: Mapping[int, Sequence[Mapping[int, float]]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.names)

    @cached_property
    def exogenous(self) -> list[int]:
        """The first columns, which have no regressors."""
        return [v for v, parents in enumerate(self.parents) if not parents]

    @cached_property
    def factors(self) -> dict[int, list[int]]:
        """The columns that each product multiplies."""
        return {v: list(map(self.names.index, found.factors)) for v, found in self.products.items()}

    @cached_property
    def named_products(self) -> list[int]:
        """The products of covariates that are columns of the data, and so may be causes themselves."""
        alone = (v for v in self.covariates if v in self.products and len(self.terms[v]) == 1)
        return [v for v in alone if isinstance(syntax(self.terms[v][0]), ast.Name)]

    def bases(self, v: int) -> list[int]:
        """Return the columns, none of them a product, that a column is made of; twice for a square."""
        return [base for u in self.factors[v] for base in self.bases(u)] if v in self.products else [v]

    @cached_property
    def causes(self) -> list[list[int]]:
        """The columns, other than products, that have an arrow to each response."""
        return [
            list(dict.fromkeys(base for u in parents for base in self.bases(u)))
            if v in self.responses
            else []
            for v, parents in enumerate(self.parents)
        ]

    def focus(self, product: int) -> int:
        """Return the column whose arrow a product is read as moderating: its last response, or its first."""
        bases = self.bases(product)
        return max(set(bases).intersection(self.responses), default=bases[0])

    def moderators(self, source: int, target: int) -> list[int]:
        """Return the columns along which one arrow varies. Under a square, its own source is one."""
        found: list[int] = []
        for bases in (self.bases(u) for u in self.parents[target] if source in self.bases(u)):
            bases.remove(source)
            found += bases
        return list(dict.fromkeys(found))

    @cached_property
    def paths(self) -> list[Pair]:
        """The source and target of each coefficient, in the order of the formula."""
        return [(source, target) for target in self.responses for source in self.parents[target]]

    @cached_property
    def correlations(self) -> list[Pair]:
        """The links that are parameters: those among covariates are not."""
        return [(a, b) for a, b in self.links if b not in self.covariates]

    @cached_property
    def linked(self) -> np.ndarray:
        """Which pairs are `links`, or one column twice."""
        matrix = np.eye(self.size, dtype=bool)
        for a, b in self.links:
            matrix[a, b] = matrix[b, a] = True
        return matrix

    @cached_property
    def districts(self) -> list[list[int]]:
        """The groups of columns that links join."""
        count, labels = connected_components(self.linked)
        return [np.flatnonzero(labels == label).tolist() for label in range(count)]

    def is_block(self, district: list[int]) -> bool:
        """Tell whether a district is one regression of several responses, which least squares fits."""
        is_alike = len({frozenset(self.parents[v]) for v in district}) == 1
        return is_alike and bool(self.linked[np.ix_(district, district)].all())

    @property
    def restrictions(self) -> int:
        """The degrees of freedom: the pairs of columns, less the paths and the links."""
        return self.size * (self.size - 1) // 2 - sum(map(len, self.parents)) - len(self.links)

    @property
    def outcome(self) -> int:
        """The last response that is not a regressor of another."""
        return [v for v in self.responses if not any(v in causes for causes in self.causes)][-1]

    def saturated(self) -> Structure:
        """Return the same columns, with each that is not exogenous regressed on all before it."""
        parents = [list(range(v)) if own else [] for v, own in enumerate(self.parents)]
        return replace(self, parents=parents, links=list(combinations(self.exogenous, 2)))

    def reach(self, without: int | None = None) -> np.ndarray:
        """Tell, at (v, u), whether u is v or has a directed route to it that avoids `without`."""
        reached = np.eye(self.size, dtype=bool)
        for v, causes in enumerate(self.causes):
            reached[v] = v != without and reached[[v, *causes]].any(axis=0)
        return reached

    @cached_property
    def unjoined(self) -> list[Pair]:
        """The responses without an arrow or a link, of which both are mediators or neither leads on."""
        reach = self.reach()
        mediates = reach.sum(axis=0) > 1
        return [
            (a, b)
            for a, b in combinations(sorted(self.responses), 2)
            if not (self.linked[a, b] or a in self.causes[b]) and (mediates[[a, b]].all() or not reach[b, a])
        ]

    @cached_property
    def keys(self) -> list[CoefficientKey]:
        """The keys of `paths` and `correlations`, named ``response:regressor`` and ``corr(a,b)``."""
        names, heading = self.names, distinct("corr", self.names, "correlations of pairs")
        paths = [(names[target], names[source]) for source, target in self.paths]
        pairs = [f"{names[a]},{names[b]}" for a, b in self.correlations]
        return [
            *(CoefficientKey(f"{y}:{x}", y, x, Role.LOCATION, Kind.SLOPE) for y, x in paths),
            *(CoefficientKey(f"corr({pair})", heading, pair, Role.DEPENDENCE, Kind.SLOPE) for pair in pairs),
        ]


class _Expanded:
    """The columns of a diagram's terms, by name, given those of its factors."""

    def __init__(
        self, diagram: Diagram, columns: Mapping[str, Sequence[str]], centres: Mapping[str, float]
    ) -> None:
        self._diagram, self._centres = diagram, centres
        self._columns = {code: columns.get(code, [code]) for code in diagram.factors}
        self.terms: dict[str, tuple[str, ...]] = {
            name: (code,) for code, names in self._columns.items() for name in names
        }
        self.products = dict(diagram.products)
        self._spelling: dict[frozenset[str], str] = {}
        self.sides = {
            response: list(dict.fromkeys(name for term in terms for name in self._of_term(term)))
            for response, terms in diagram.written.items()
            if terms
        }
        for name in (name for found in self.products.values() for name in found.factors):
            if name not in self.terms:
                raise FormulaError(f"These rows lack the level {name!r}, which a product needs.")

    def _of_term(self, term: tuple[str, ...]) -> list[str]:
        if len(term) == 1:
            return list(self._columns[self._diagram.uncentred(term)[0]])
        names = []
        # As in patsy, the first factor's levels change fastest.
        for backwards in product(*(self._columns.get(code, [code]) for code in reversed(term))):
            factors = backwards[::-1]
            names.append(name := self._spelling.setdefault(frozenset(factors), ":".join(factors)))
            self.terms.setdefault(name, self._diagram.uncentred(term))
            shifts = [self._centres.get(code, 0.0) for code in term]
            self.products.setdefault(name, Product(self._diagram.uncentred(factors), shifts))
        return names

    def reads(self, name: str, among: Sequence[str]) -> bool:
        """Tell whether a column is one of some, or a product that involves one."""
        return name in among or any(
            self.reads(factor, among)
            for factor in (self.products[name].factors if name in self.products else ())
        )


def _ordered(expanded: _Expanded, diagram: Diagram) -> tuple[list[list[str]], int]:
    """Return the columns in blocks that have the same regressors, and how many are conditioned on."""
    sides, products = expanded.sides, expanded.products
    late = [name for name in products if expanded.reads(name, diagram.variables)]
    fixed = [
        name
        for name, term in expanded.terms.items()
        if name not in products and term[0] in diagram.covariates
    ]
    fixed += [name for name in products if name not in late]
    groups = {frozenset[str](): list(fixed)}
    for name in diagram.variables:
        groups.setdefault(frozenset(sides.get(name, ())), []).append(name)
    blocks: list[list[str]] = []
    while groups:
        placed = {name for block in blocks for name in block}
        if (side := next((side for side in groups if side <= placed), None)) is not None:
            blocks.append(groups.pop(side))
            continue
        # Products wait until nothing else can be placed, so that they follow every response that they may.
        ready = [name for name in late if name not in placed and set(products[name].factors) <= placed]
        if not ready:
            raise FormulaError(
                f"The responses form a cycle through {next(name for name in late if name not in placed)!r}, "
                "which is a product of one that it leads to.",
                "Remove it.",
            )
        blocks += [[name] for name in ready]
    return blocks, len(fixed)


def _links(diagram: Diagram, blocks: list[list[str]], names: list[str]) -> list[Pair]:
    links = dict.fromkeys(
        ((names.index(a), names.index(b)) for block in blocks for a, b in combinations(block, 2)), True
    )
    for pair, is_free in diagram.links.items():
        responses = [bool(diagram.sides.get(name)) for name in pair]
        if is_free and (pair[0] == pair[1] or not any(responses)):
            continue
        if not all(responses) or pair[0] == pair[1]:
            raise FormulaError(
                f"~~ joins the residuals of two responses, which {pair[0]!r} and {pair[1]!r} are not.",
                "Exogenous variables are always correlated, and reach a response by an arrow.",
            )
        a, b = sorted(map(names.index, pair))
        links[a, b] = is_free
    return [pair for pair, is_free in links.items() if is_free]


def structure_of(
    diagram: Diagram,
    columns: Mapping[str, Sequence[str]] | None = None,
    centres: Mapping[str, float] | None = None,
) -> Structure:
    """Return the graph of a diagram, given each covariate's `columns` and each centred factor's mean."""
    expanded = _Expanded(diagram, columns or {}, centres or {})
    if not expanded.sides:
        raise FormulaError(f"{diagram.text!r} has no path.", "Give a response a regressor, as in 'y ~ x'.")
    blocks, fixed = _ordered(expanded, diagram)
    names = [name for block in blocks for name in block]
    products = {v: expanded.products[name] for v, name in enumerate(names) if name in expanded.products}
    parents = [
        list(range(v))
        if v in products and v >= fixed
        else list(map(names.index, expanded.sides.get(name, ())))
        for v, name in enumerate(names)
    ]
    return Structure(
        names,
        parents,
        _links(diagram, blocks, names),
        list(map(names.index, expanded.sides)),
        products,
        list(range(fixed)),
        [expanded.terms[name] for name in names],
    )
