"""The figures of a path model: its diagram, and an effect along a moderator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing

from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.models.path.fit import PathFit
from copmodels.models.path.routes import DIRECTED, KINDS, find_routes, is_focal, moderated, sources_of
from copmodels.models.path.specification import PathSpecification
from copmodels.models.path.structure import Structure
from copmodels.models.path.system import System
from copmodels.models.path.tables import Tables, moderator_name, takes_any_value, usual_values
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.document.numbers import check_digits
from copmodels.reporting.figures.canvas import Canvas
from copmodels.reporting.plotting import framing, painters
from copmodels.reporting.plotting.diagram import draw_path_diagram
from copmodels.reporting.plotting.style import GREY
from copmodels.reporting.summaries import Rename
from copmodels.reporting.wording import only_if, percent

# A curve runs through so many values, over all but this share of the moderator at each end.
POINTS, TRIMMED = 41, 0.01
MODERATION_NOTE = (
    "Slopes are at the moderators' means. An arrow that ends on another gives its change for each standard "
    "deviation."
)
EFFECT_WORDS = {"direct": "Direct", "mediated": "Mediated", "directed": "Direct + mediated"}


def _level(structure: Structure, v: int) -> str:
    """Return what tells a column from the others of its factor, if anything: b for ``g[T.b]``."""
    level = structure.names[v].removeprefix(structure.terms[v][0])[1:-1].removeprefix("T.")
    return "" if level == "True" else level


def _arrows(structure: Structure, boxes: list[str]) -> list[tuple[tuple[str, ...], str, int, int]]:
    """Return each number on an arrow: the arrow, its name there, and the two columns that it joins."""
    found: list[tuple[tuple[str, ...], str, int, int]] = []
    for v in structure.responses:
        found += [((boxes[u], boxes[v]), _level(structure, u), u, v) for u in structure.causes[v]]
        for u in filter(structure.products.__contains__, structure.parents[v]):
            others, focus = structure.bases(u), structure.focus(u)
            others.remove(focus)
            if moderators := [w for w in others if boxes[w] != boxes[focus]]:
                others.remove(moderators[0])
                names = [_level(structure, w) for w in (focus, moderators[0])]
                names += [f"× {boxes[w]} {_level(structure, w)}".strip() for w in others]
                found.append(
                    ((boxes[moderators[0]], boxes[focus], boxes[v]), " ".join(filter(None, names)), u, v)
                )
            else:
                found.append(
                    (
                        (boxes[focus], boxes[v]),
                        "square" if len(others) == 1 else f"power {len(others) + 1}",
                        u,
                        v,
                    )
                )
    return found


def _unit(system: System, v: int) -> np.ndarray:
    """Return a column's standard deviation or, for a product, its value at one of each of its factors'."""
    structure = system.structure
    if v not in structure.products:
        return system.scales[:, v]
    return structure.products[v].scale * np.prod([_unit(system, u) for u in structure.factors[v]], axis=0)


def path_diagram(
    fit: PathFit,
    ax: Axes | None = None,
    *,
    alpha: float = 0.05,
    digits: int = 2,
    pyplot: bool = True,
    rename: Rename = str,
) -> Drawing:
    """Draw a fitted path model. Arrows whose intervals at level `alpha` all hold zero are dashed."""
    check_digits(digits)
    structure, codes = fit.spec.structure, [term[0] for term in fit.spec.structure.terms]
    boxes = list(map(rename, codes)) if len(set(map(rename, codes))) == len(set(codes)) else codes
    arrows, pairs = (
        _arrows(structure, boxes),
        [p for p in structure.correlations if p[0] not in structure.covariates],
    )
    sources, targets = np.transpose([arrow[2:] for arrow in arrows])
    places = [len(structure.paths) + structure.correlations.index(pair) for pair in pairs]

    def numbers(system: System) -> np.ndarray:
        slopes = system.arrows({}).copy()
        for u in structure.products:
            slopes[:, :, u] = system.paths[:, :, u] * (_unit(system, u) / system.scales[:, u])[:, None]
        return np.hstack([slopes[:, targets, sources], system.coefficients()[:, places]])

    found, links = fit.derived(numbers, alpha), [(boxes[a], boxes[b]) for a, b in pairs]
    labels: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    for (key, name, *_), value in zip(arrows, found.estimate):
        labels[key][name] = value
    keys = [*(arrow[0] for arrow in arrows), *links]
    weak = set(keys) - {key for key, pvalue in zip(keys, found.pvalue) if not pvalue > alpha}
    told = [f"Dashed: the {percent(alpha)} interval holds zero."] * bool(weak)
    told += [MODERATION_NOTE] * bool(structure.products)
    return draw_path_diagram(
        list(dict.fromkeys(boxes[v] for v in range(structure.size) if v not in structure.products)),
        {(key[0], key[1]): values for key, values in labels.items() if len(key) == 2},
        dict(zip(links, found.estimate[len(arrows) :])),
        digits=digits,
        moderators={(key[0], key[1], key[2]): values for key, values in labels.items() if len(key) == 3},
        weak=weak,
        note=" ".join(told),
        captions={
            boxes[v]: f"R² = {share:.{digits}f}" for v, share in zip(structure.responses, fit.explained)
        },
        ax=ax,
        pyplot=pyplot,
    )


class Moderation(NamedTuple):
    """An `effect` of a factor's columns, its `sources`, on a `response`, which varies `along` a moderator."""

    sources: list[str]
    along: str
    response: str
    effect: str

    @classmethod
    def read(
        cls,
        spec: PathSpecification,
        source: str | None = None,
        along: str | None = None,
        response: str | None = None,
        effect: str | None = None,
    ) -> Moderation:
        """Return what a user asks for, with whatever is left open taken from the first moderated route."""
        structure, v = spec.structure, spec.response(response)
        pairs = moderated(structure, find_routes(structure, sources_of(structure, v), v, KINDS[:2]))
        if not pairs:
            raise UnsupportedError(
                f"No effect on {structure.names[v]!r} is moderated.",
                "Write a moderator in, as in 'm ~ x * w'.",
            )
        if source is not None:
            pairs = [(route, w) for route, w in pairs if route.back[0] in spec.named(source)]
        if along is not None:
            pairs = [
                (route, w) for route, w in pairs if moderator_name(spec, w) == along or w in spec.named(along)
            ]
        if not pairs:
            raise InputError(
                f"No effect{only_if(source, f' of {source!r}')} on {structure.names[v]!r} varies"
                f"{only_if(along, f' along {along!r}')}. summary() lists those that do."
            )
        route, w = min(pairs, key=lambda pair: (not is_focal(structure, *pair), pair[0].kind != "mediated"))
        columns = spec.named(source or structure.terms[route.back[0]][0])
        kind = choose("effect", effect or route.kind, DIRECTED)
        return cls([structure.names[u] for u in columns], moderator_name(spec, w), structure.names[v], kind)


def _crossings(series: painters.Series) -> list[float]:
    """Return where an end of the interval passes through zero (Johnson and Neyman 1936)."""
    return [
        x0 + (x1 - x0) * y0 / (y0 - y1)
        for end in (series.lower, series.upper)
        for (x0, y0), (x1, y1) in pairwise(zip(np.asarray(series.x), np.asarray(end)))
        if y0 * y1 < 0
    ]


def effect_along(
    parts: Mapping[Hashable, Tables], chosen: Moderation, standardized: bool, canvas: Canvas
) -> Figure:
    """Draw an effect along its moderator, with a line for each group and each column of the source."""
    lines, labels, spec = [], canvas.labels, next(iter(parts.values())).fit.spec
    w = next(
        v
        for v in range(spec.structure.size)
        if v not in spec.structure.products and moderator_name(spec, v) == chosen.along
    )
    values: list = usual_values(spec, w, [TRIMMED, 1 - TRIMMED])
    is_curve = takes_any_value(spec, w)
    values = np.linspace(values[0], values[-1], POINTS).tolist() if is_curve else values
    for level, part in parts.items():
        response = part.fit.spec.response(chosen.response)
        table = part.effect_intervals(
            response, canvas.alpha, standardized, {chosen.along: values}, chosen.sources
        )
        for source in filter(table.index.unique("source").__contains__, chosen.sources):
            rows = table.xs(source, level=0).xs(chosen.effect, level=0)
            name = ", ".join(
                [str(level)] * (level is not None) + [labels(source)] * (len(chosen.sources) > 1)
            )
            x = values if is_curve else np.arange(len(values))
            lines.append(painters.Series(x, rows["estimate"], rows["lower"], rows["upper"], name))
    source = labels(spec.structure.terms[spec.structure.names.index(chosen.sources[0])][0])
    subject = f"{EFFECT_WORDS[chosen.effect]} effect of {source} on {labels(chosen.response)}"
    with canvas.panels(1) as (figure, (ax,)):
        rug = spec.frame[chosen.along] if is_curve and chosen.along in spec.frame else None
        scale = "Standardised effect" if standardized else "Effect"
        painters.curves(
            ax,
            lines,
            rug=rug,
            reference=0.0,
            joined=is_curve,
            title=subject,
            xlabel=labels(chosen.along),
            ylabel=scale,
        )
        if not is_curve:
            framing.name_ticks(ax, "x", values)
        for x in (marks := _crossings(lines[0]) if is_curve and len(lines) == 1 else []):
            ax.axvline(x, color=GREY, linestyle=":", linewidth=0.8)
    caption = f"{subject} along {labels(chosen.along)}, with its {percent(canvas.alpha)} interval."
    caption += only_if(marks, " A dotted line marks where the interval reaches zero.")
    return Figure(figure, caption, f"{subject}, by {labels(chosen.along)}.", "moderation")
