"""The vine that a user states, or leaves to be chosen."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from copmodels import copulas
from copmodels.arguments import Seed, as_list, checked_count
from copmodels.calls import checked_call
from copmodels.copulas.base import MAX_DIM, Copula, Pair
from copmodels.copulas.elliptical import Gaussian, Independence
from copmodels.copulas.unstructured import partial_correlations
from copmodels.copulas.vines.candidates import FAMILIES, pair_start, with_rotations
from copmodels.copulas.vines.integration import Cells, drawn, in_turn
from copmodels.copulas.vines.likelihood import log_likelihood
from copmodels.copulas.vines.links import Conditionals, Link, inner, linked
from copmodels.copulas.vines.structure import Edge, completed, read_label
from copmodels.copulas.vines.subvine import Subvine
from copmodels.errors import InputError, UnsupportedError, choose, suggest
from copmodels.margins import Margin
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.parameters import Parameter
from copmodels.numerics.span import Span

PairFamily: TypeAlias = str | Copula | type[Copula]


def _pair_copula(given: PairFamily) -> Copula:
    copula = copulas.get(given)
    if isinstance(copula, Vine):
        raise InputError("The copula of a pair cannot itself be a vine.", "Name a family, such as 'clayton'.")
    return copula.for_responses(["first", "second"])


def _position(name: str, names: Sequence[str]) -> int:
    """Return the position of the response that a name spells, as a column's name or as code."""

    def plain(text: str) -> str:
        return "".join(text.replace("'", '"').split())

    if name in names:
        return names.index(name)
    for position, response in enumerate(names):
        if plain(response) in (plain(name), plain(f'Q("{name}")')):
            return position
    raise InputError(f"The vine names {name!r}, which is not a response of the model. {suggest(name, names)}")


class Vine(Subvine):
    """A regular vine, which gives each pair of responses a copula of its own, given those between them.

    Parameters
    ----------
    pairs : dict, optional
        The family of each pair, as in ``{"a,b": "clayton", "b,c": "gumbel", "a,c;b": "frank"}``. Pairs that
        are left out are independent, given the responses between them. Without it, the vine is chosen from
        the data, tree by tree, when a model is built.
    families : list, optional
        The candidates for each pair of a vine that is to be chosen. Each that is not symmetric brings its
        rotations. By default independence, Gaussian, t, Clayton, Gumbel, Frank, Joe, BB1 and BB7.
    trees : int, optional
        How many trees to choose. The pairs of later ones are independent.
    criterion : {"aic", "bic"}, optional
        What each pair's family is chosen by; by default, AIC.

    Attributes
    ----------
    names : list of str
        The responses: those of its model, or else in the order in which `pairs` first names them.
    structure : dict
        The name of each pair's family, as `pairs` takes it.
    chosen_by : str
        The criterion that chose it, if it was not stated.
    """

    name = "vine"
    most_intervals = MAX_DIM
    is_layered = True

    @checked_call
    def __init__(
        self,
        pairs: Mapping[str, PairFamily] | None = None,
        *,
        families: PairFamily | Iterable[PairFamily] | None = None,
        trees: int | None = None,
        criterion: str | None = None,
    ) -> None:
        super().__init__([], [], {})
        offered = FAMILIES if families is None else as_list(families)
        self.candidates = with_rotations([_pair_copula(family) for family in offered])
        self.trees = MAX_DIM if trees is None else checked_count(trees, "trees")
        self.criterion, self.chosen_by = choose("criterion", criterion or "aic", ("aic", "bic")), ""
        self.names: list[str] = []
        self.stated_pairs: dict[Edge, Copula] = {}
        self.starts: dict[Edge, np.ndarray] = {}
        if not self.candidates:
            raise InputError("families is empty.", "Name at least one, such as ['gaussian', 'clayton'].")
        if pairs is None:
            self.parameters = tuple({p.name: p for c in self.candidates for p in c.parameters}.values())
            return
        if not isinstance(pairs, Mapping) or not pairs:
            raise InputError(
                "pairs is a dict such as {'a,b': 'clayton', 'b,c': 'gumbel', 'a,c;b': 'frank'}.",
                "To have the vine chosen among some families, write Vine(families=[...]).",
            )
        if (families, trees, criterion) != (None, None, None):
            raise InputError("A vine is either stated by pairs, or chosen by families, trees and criterion.")
        read = [(read_label(label), _pair_copula(family)) for label, family in pairs.items()]
        self._state(read, list(dict.fromkeys(name for named, _ in read for name in named)))

    def _state(self, read: Sequence[tuple[Sequence[str], Copula]], names: Sequence[str]) -> None:
        """Take pairs, each as its two responses' names and those given, for responses in some order."""
        self.check_dim(len(names))
        stated: dict[Pair, tuple[Edge, Copula]] = {}
        for named, copula in read:
            first, second, *given = (_position(name, names) for name in named)
            edge = Edge(first, second, frozenset(given))
            if edge.pair in stated:
                raise InputError(
                    f"The vine joins {named[0]!r} and {named[1]!r} twice. Each pair has one copula."
                )
            stated[edge.pair] = edge, copula
        for j in sorted(set(range(len(names))).difference(*stated)):
            raise InputError(
                f"The vine leaves out the response {names[j]!r}.",
                "Join it to another, as 'independence' if it has no dependence.",
            )
        self._join(dict(stated.values()), names)

    def _join(self, stated: Mapping[Edge, Copula], names: Sequence[str]) -> None:
        self.names, self.kept, self.stated_pairs = list(names), list(range(len(names))), dict(stated)
        self.copulas = {edge: stated.get(edge, Independence()) for edge in completed(list(stated), names)}
        self._edges = {edge.pair: edge for edge in self.copulas}
        self.links, self._same = linked(self.copulas)
        self.link_of = {link.edge.pair: link for link in self.links}
        self.parameters = tuple(
            replace(p, name=f"{p.name}({link.edge.in_order().label(names)})", shared_name=p.name)
            for link in self.links
            for p in link.copula.parameters
        )
        self.edges = [link.edge.pair for link in self.links for _ in link.copula.parameters]
        self._families = {p.name: self.link_of[pair].copula for p, pair in zip(self.parameters, self.edges)}
        self.kinked = any(link.copula.kinked for link in self.links)
        self.in_stages: Sequence[Link] = self.links
        self._discrete = frozenset[int]()

    def settled(
        self, names: Sequence[str], stated: Mapping[Edge, Copula], starts: Mapping[Edge, np.ndarray]
    ) -> Vine:
        """Return the vine that has been chosen, with the predictors that each pair's fit may start from."""
        last = max((edge.tree for edge, copula in stated.items() if copula.parameters), default=1)
        vine = copy(self)
        vine._join({edge: copula for edge, copula in stated.items() if edge.tree <= last}, names)
        vine.chosen_by, vine.starts = self.criterion, dict(starts)
        return vine

    @property
    def structure(self) -> dict[str, str]:
        return {edge.label(self.names): copula.name for edge, copula in self.stated_pairs.items()}

    def __repr__(self) -> str:
        return f"Vine({self.structure!r})" if self.names else "<vine copula, to be chosen>"

    def _require_pairs(self) -> None:
        if not self.names:
            raise UnsupportedError(
                "This vine has no pairs until cm.copreg or cm.suqr has chosen them.",
                "Use that model's copula, or state them, as in Vine({'a,b': 'clayton', 'b,c': 'gumbel'}).",
            )

    def for_responses(self, names: Sequence[str]) -> Copula:
        self._require_pairs()
        if list(names) == self.names:
            return self
        vine = copy(self)
        read = [
            ([self.names[j] for j in (*edge[:2], *edge.given)], c) for edge, c in self.stated_pairs.items()
        ]
        vine._state(read, names)
        vine.starts = {}
        return vine

    def as_recorded(self, margins: Sequence[Margin], censored: Collection[int], has_gaps: bool) -> Copula:
        vine, between = copy(self), inner(self.links)
        vine._discrete = frozenset(j for j, margin in enumerate(margins) if not margin.is_continuous)
        vine.reads_margins = sorted(between & vine._discrete)
        # A likelihood that is an integral does not fall apart into pairs.
        vine.in_stages = [] if has_gaps or between.intersection(censored) else self.links
        return vine

    def with_margins(self, margins: Mapping[int, tuple[Margin, int]]) -> Copula:
        vine, start = copy(self), len(self.parameters)
        vine.cells = {
            j: Cells(margin, slice(start, start := start + count)) for j, (margin, count) in margins.items()
        }
        return vine

    def stated(self, dim: int, params: Sequence[ArrayLike]) -> tuple[Copula, Sequence[np.ndarray]]:
        self._require_pairs()
        if dim != len(self.names):
            raise InputError(
                f"This vine joins {len(self.names)} responses ({', '.join(self.names)}), not {dim}."
            )
        return super().stated(dim, params)

    @property
    def core(self) -> Copula:
        is_gaussian = self.names and all(isinstance(c.core, Gaussian) for c in self.copulas.values())
        return Gaussian() if is_gaussian else self

    @property
    def identity(self) -> str:
        return repr([(link.edge.label(self.names), link.copula.identity) for link in self.links])

    @property
    def independence_on_boundary(self) -> bool:  # type: ignore[override]
        return any(link.copula.independence_on_boundary for link in self.links)

    def pairs(self, dim: int) -> list[Pair]:
        return list(self._edges)

    def given(self, pair: Pair) -> list[int]:
        return sorted(self._edges[pair].given)

    def involved(self, pair: Pair) -> list[int]:
        link = self.link_of.get(pair)
        return list(range(link.numbers.start, link.numbers.stop)) if link else []

    def of_pair(self, pair: Pair, *params: Real) -> tuple[Copula, Sequence[Real]]:
        if (link := self.link_of.get(pair)) is None:
            return Independence(), []
        return link.copula.among(list(map(link.side, pair)), *params[link.numbers])

    def family_of(self, parameter: Parameter) -> Copula:
        """Return the copula of the pair that has a parameter; or the vine itself, if none has."""
        return self._families.get(parameter.name, self)

    def conditionals(self, spans: Sequence[Span], params: Callable[[slice], Sequence[Real]]) -> Conditionals:
        """Return the spans of the responses given others. `params` gives the parameters at some positions."""
        return Conditionals(self.links, dict(enumerate(spans)), params, self._same)

    def seen_by(self, pairs: Sequence[Pair], spans: Sequence[Span], *params: Real) -> list[list[Span]]:
        known = self.conditionals(spans, params.__getitem__)
        return [known.of(self._edges[pair].in_order().inputs) for pair in pairs]

    def is_pairwise(self, are_points: Sequence[bool]) -> bool:
        return False

    def log_likelihood(self, spans: Sequence[Span], *params: Real) -> Real:
        return self.log_likelihood_among(self.kept, spans, *params)

    def log_likelihood_among(self, kept: Sequence[int], spans: Sequence[Span], *params: Real) -> Real:
        return log_likelihood(self.links, self.names, self._discrete, dict(zip(kept, spans)), params)

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], dim: int, *params: Floats
    ) -> list[Floats]:
        return drawn(
            in_turn(self.links, self.kept), self.cells, list(rng.logistic(size=(dim, *shape))), params
        )

    @checked_call
    def rvs(
        self, *params: ArrayLike, size: int | None = None, dim: int | None = None, rng: Seed = None
    ) -> np.ndarray:
        """Draw `size` rows of probabilities, a column for each of `names`. Parameters may differ by row."""
        self._require_pairs()
        return super().rvs(*params, size=size, dim=len(self.names) if dim is None else dim, rng=rng)

    def start_of(self, link: Link, correlation: np.ndarray) -> list[Floats]:
        """Return a pair's starting values: those that it was chosen with, or some from its correlations."""
        if link.edge not in self.starts:
            return pair_start(link.copula, correlation)
        return [p.from_predictor(eta) for p, eta in zip(link.copula.parameters, self.starts[link.edge])]

    def start(self, correlation: np.ndarray) -> list[Floats]:
        values = []
        for link in self.links:
            members = [*link.edge.given, *link.edge.pair]
            values += pair_start(
                link.copula, partial_correlations(correlation[:, members][:, :, members])[-1]
            )
        return values

    def kendall(self, *params: Floats) -> Floats:
        raise UnsupportedError("Each pair of a vine has its own tau and tails.", "dependence() gives them.")

    tails = kendall  # type: ignore[assignment]
