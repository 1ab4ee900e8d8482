"""The figure of random effects."""

import numpy as np

from copmodels.arguments import Names
from copmodels.fitted.model import FittedModel
from copmodels.inference.variances import effect_tables, random_keys
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.canvas import MAX_PANELS, Canvas, first_few
from copmodels.reporting.plotting import fields, framing, painters
from copmodels.reporting.wording import joined, listed, only_if, percent

# The most levels that are named, and the most that are drawn.
MAX_NAMED, MAX_DRAWN = 25, 300


def random_effects(model: FittedModel, canvas: Canvas, terms: Names = None) -> Figure:
    """Draw each level's effect with its interval, in order of size, in a panel for each effect."""
    tables = list(effect_tables(model.estimates, random_keys(model.spec, terms), canvas.alpha))
    tables, left_out = first_few(tables, "effects", MAX_PANELS if terms is None else len(tables))
    named = [key.block.labels for key, _, _ in tables if key.block.count <= MAX_NAMED]
    columns = min(len(tables), 2)
    height = framing.forest_height(max(named, key=len), columns) if len(named) == len(tables) else None
    with canvas.panels(len(tables), columns, height) as (figure, axes):
        for ax, (key, effect, table) in zip(axes, tables):
            order, count = np.argsort(table["estimate"].round(10).to_numpy(), kind="stable"), len(table)
            title = (
                f"{canvas.labels(key.label)}: {canvas.labels(effect)} by {canvas.labels(key.block.grouping)}"
            )
            if count <= MAX_NAMED and height:
                rows, names = table.iloc[order[::-1]], [key.block.labels[i] for i in order[::-1]]
                painters.forest(ax, names, rows["estimate"], rows["lower"], rows["upper"], title=title)
                continue
            ranks = np.unique(np.linspace(0, count - 1, MAX_DRAWN).round().astype(int))
            rows = table.iloc[order[ranks]]
            fields.caterpillar(
                ax,
                ranks + 1,
                rows["estimate"],
                rows["lower"],
                rows["upper"],
                title=title,
                xlabel="Rank",
                ylabel="Effect",
            )
    caption = joined(
        f"Random effects on the link scale, in order of size, with {percent(canvas.alpha)} intervals.",
        only_if(
            any(len(table) > MAX_DRAWN for _, _, table in tables),
            f"A panel shows at most {MAX_DRAWN} levels, at evenly spaced ranks.",
        ),
        left_out,
    )
    alt = f"Interval plots of the effects of {listed(dict.fromkeys(key.name for key, _, _ in tables))}."
    return Figure(figure, caption, alt, "random_effects")
