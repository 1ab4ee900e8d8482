"""Tables and documents that the tests of every output share."""

import numpy as np
import pandas as pd

from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Code, Equations, Facts, Figure, Notice, Paragraph, Section
from copmodels.reporting.plotting.painters import Series, curves
from copmodels.reporting.plotting.style import panels

AWKWARD = '[a]<b>&"c"_%$x$#^~{d}\\e'
ACCENTED = "Côte α--β"
FOREIGN = "水 🙂 Жук"
LONG = "Share_of_the_population_with_access_to_safely_managed_drinking_water_in_rural_areas"


def coefficients():
    index = pd.MultiIndex.from_product([["water (logit)", "theta (log)"], ["Intercept", "log(lifeexp)"]])
    estimate, se = np.array([2.5183, -13.204, 0.00123, 0.41]), np.array([0.31, 4.2, 0.00045, np.nan])
    columns = {"estimate": estimate, "se": se, "statistic": estimate / se}
    columns |= {"pvalue": [1e-9, 0.0017, 0.0063, np.nan], "lower": estimate - 2 * se}
    frame = pd.DataFrame(columns | {"upper": estimate + 2 * se}, index)
    return Table(frame, "Coefficients", ["Intervals are at 95%. A dash marks no estimate."], name="coef")


def side_by_side():
    index = pd.MultiIndex.from_tuples([("water", "Intercept"), ("water", "lifeexp"), ("theta", "Intercept")])
    estimates = pd.DataFrame({"Gumbel": [2.5, -0.25, 0.4], "Independence": [12.4, -0.2, np.nan]}, index)
    footer = pd.DataFrame(
        [[41, 41], [-210.25, -190.5], ["robust", "Hessian"]], ["nobs", "aic", "Errors"], estimates.columns
    )
    return Table(estimates, "Models compared", errors=estimates.abs() / 10, footer=footer, name="models")


def wide(columns=16, rows=3):
    values = np.random.default_rng(0).normal(size=(rows, columns)) * 100
    names = pd.MultiIndex.from_product([[f"Model {i}" for i in range(columns // 2)], ["estimate", "se"]])
    return Table(pd.DataFrame(values, [f"{LONG}{i}" for i in range(rows)], names), "Wide")


def equations():
    y, x = Equations.name("water"), Equations.name(AWKWARD)
    many = " + ".join(f"β_{{{i}}} {Equations.name(f'regressor_{i}')}" for i in range(1, 13))
    return Equations(
        [
            f"{y} ~ Normal(μ_1, σ^2)",
            f"logit(μ_1) = β_0 + β_1 {x} - 0.5",
            f"log(θ_i − 1) = {many}",
            f"F(y_1, y_2) = C(F_{y}(y_1), Φ^{{-1}}(y_2); θ)",
            f"{Equations.name(LONG)} = γ_0 + γ_1 {Equations.name(LONG * 2)}",
        ]
    )


def figure(title=AWKWARD):
    with panels(pyplot=False) as (drawn, [ax]):
        curves(ax, [Series([0, 1], [0, 1], label=FOREIGN)], title=title)
    return Figure(drawn, AWKWARD, alt=f"A line, {AWKWARD}", name="../line")


def blocks():
    """Return every kind of block but a figure, with awkward text wherever text can go."""
    names = [AWKWARD, ACCENTED, FOREIGN, "*star", "W" * 70]
    frame = pd.DataFrame({AWKWARD: [1.0, 2, 3, 4, 5], LONG: names, "n": [1, 20, 300, 4000, 50000]}, names)
    facts = {"Responses": "water, support", "Observations": 41, "AIC": -210.2512, "Converged": True}
    summary = [
        Notice(f"The evidence rests on {AWKWARD}."),
        Paragraph(f"Higher {ACCENTED} goes with {LONG * 2}, {FOREIGN} and τ ≥ 0.3 (p < 0.05). " * 2),
        Facts(facts | {AWKWARD: AWKWARD, LONG: LONG}, "Fit"),
    ]
    specification = [Code(f"water + support ~ Q('{AWKWARD}') | theta ~ {LONG * 2}"), equations()]
    tables = [coefficients(), side_by_side(), Table(frame, AWKWARD, [AWKWARD, LONG * 2]), wide()]
    tall = Table(pd.DataFrame({"row": range(70), "estimate": np.arange(70) / 7}), "Tall", ["Last note."])
    return [
        Section("Summary", summary),
        Section(f"Specification of {AWKWARD}", specification),
        Section("Estimates", [Section("Short tables", tables), Section(ACCENTED, [tall])]),
    ]
