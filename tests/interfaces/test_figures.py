"""Figures in threads, and figures that users go on to change."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from three_models import DATA, KINDS, fitted

import copmodels as cm
from copmodels.reporting.plotting import lettering


def test_reports_made_in_threads_equal_those_made_alone():
    def page(kind):
        sections = ["coefficients", "dependence", "paths"]
        return fitted(kind).report(sections=sections, reps=0).to_html()

    expected = list(map(page, KINDS))
    settings, filters = dict(mpl.rcParams.copy()), list(warnings.filters)
    lettering._advance.cache_clear()
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(page, 2 * KINDS)) == 2 * expected
    assert dict(mpl.rcParams.copy()) == settings
    assert warnings.filters == filters


def test_threads_do_not_share_a_font():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lettering._font).result() is not lettering._font()


@pytest.mark.parametrize("scale", ["symlog", "log"])
def test_a_scale_that_is_set_afterwards_shows_no_tex(scale):
    from copmodels.reporting.figures import canvas, margins

    figure = margins.fitted_curves(fitted("copreg")._fit, canvas.Canvas(), None, "water", [0.1]).figure
    figure.axes[0].set(xscale=scale, yscale=scale)
    figure.draw_without_rendering()
    in_tex = [text for text in figure.findobj(Text) if "mathdefault" in text.get_text()]
    assert in_tex
    assert all(text.get_parse_math() for text in in_tex)


def test_dollars_in_names_stay_literal():
    name = r"$\no$"
    data, labels = DATA.set_axis([f"{name}{i}" for i in range(41)]), {"lifeexp": name, "water": name}
    results = cm.copreg("water ~ lifeexp", data).fit()
    for draw in (
        lambda ax: results.plot_fitted(ax=ax, labels=labels),
        lambda ax: results.plot_coefficients(ax=ax, labels=labels),
        lambda ax: results.plot_influence("water:lifeexp", ax=ax, labels=labels),
        lambda ax: fitted("pathmodel").plot_diagram(ax, labels={"water": name}),
    ):
        figure = draw(Figure().add_subplot())
        figure.draw_without_rendering()
        assert any(name in text.get_text() for text in figure.findobj(Text))
