import html
from itertools import combinations

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from reporting.samples import AWKWARD, LONG

from copmodels.errors import InputError
from copmodels.reporting.plotting import painters
from copmodels.reporting.plotting.lettering import text_width, wrap
from copmodels.reporting.plotting.painters import Series, Surface
from copmodels.reporting.plotting.style import figure_bytes, panels

GRID = np.linspace(-5, 5, 101)
BELL = Surface(GRID, GRID, np.exp(-np.add.outer(GRID**2, GRID**2) / 2), "Fitted")


@pytest.fixture
def ax():
    return Figure().subplots()


def paint_all(axes, size, **labels):
    x, y = np.random.default_rng(0).normal(size=(2, size))
    x[0] = np.nan
    line = Series(GRID, GRID, GRID - 1, GRID + 1, label=labels.get("title", ""))
    painters.histogram(axes[0], x, [Series(GRID, BELL.z[50])], **labels)
    painters.curves(axes[1], [line], points=(x, y), estimates=Series([0], [0], [-1], [1]), rug=x, **labels)
    painters.qq(axes[2], np.sort(y), np.sort(x), (np.sort(y) - 1, np.sort(y) + 1), **labels)
    painters.contours(axes[3], [Surface(GRID, GRID, BELL.z)], points=(x, y), **labels)
    painters.forest(axes[4], [AWKWARD, LONG], [1, 2], [0, np.nan], [2, np.nan], **labels)
    painters.distribution(axes[5], x, 0, (-2, 2), **labels)
    painters.stems(axes[6], x, range(size), threshold=2, **labels)
    painters.traces(axes[7], y.reshape(4, -1), **labels)


def test_long_labels_stay_inside_the_figure_and_off_other_panels():
    with panels(8, pyplot=False) as (figure, axes):
        paint_all(axes, 40, title=LONG, xlabel=LONG, ylabel=LONG)
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    [legend] = figure.legends
    boxes = [ax.get_tightbbox(renderer) for ax in axes] + [legend.get_window_extent(renderer)]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_large_samples_make_small_figures():
    with panels(8, pyplot=False) as (figure, axes):
        paint_all(axes, 100_000)
    assert len(figure_bytes(figure, "svg")) < 400_000


def test_text_is_literal_and_settings_are_left_alone():
    before = dict(mpl.rcParams.copy())
    with panels(pyplot=False) as (figure, [ax]):
        painters.forest(ax, ["$a^$"], [1], [0], [2], title=AWKWARD)
        painters.curves(ax, [Series([0, 1], [0, 1], label="_$b^$")])
    svg = html.unescape(figure_bytes(figure, "svg").decode())
    assert all(text in svg for text in (AWKWARD, "$a^$", "_$b^$"))
    assert dict(mpl.rcParams.copy()) == before


def test_only_figures_for_the_screen_go_through_pyplot():
    with mpl.rc_context({"backend": "agg"}):
        before = plt.get_fignums()
        with panels(pyplot=False):
            assert plt.get_fignums() == before
        with panels() as (figure, _):
            assert plt.get_fignums() == [*before, figure.number]
        plt.close(figure)


def test_the_callers_axes_are_used():
    figure = Figure()
    given = figure.subfigures(1, 2)[0].subplots(2, 2)
    with panels(3, given) as (returned, axes):
        assert returned is figure
        assert axes == list(given.flat)[:3]
    with pytest.raises(InputError, match="2 panel"), panels(2, given[0, 0]):
        pass


def test_wrapping_keeps_every_character_or_both_ends():
    wrapped = wrap(LONG + "W" * 30, 80)
    assert text_width(wrapped) <= 80
    assert wrapped.replace("\n", "") == LONG + "W" * 30
    first, last = wrap(LONG, 80, max_lines=2).splitlines()
    assert LONG.startswith(first)
    assert LONG.endswith(last.removeprefix("…"))


def test_bars_are_shares(ax):
    painters.histogram(ax, [0, 0, 0, 2, np.nan], discrete=True)
    assert [(bar.get_center()[0], bar.get_height()) for bar in ax.patches] == [(0, 0.75), (2, 0.25)]


def test_default_contours_hold_their_share_of_the_mass(ax):
    painters.contours(ax, [BELL])
    # A standard bivariate normal has 1 - p of its peak height on the contour that holds p.
    np.testing.assert_allclose(ax.collections[0].levels, [0.05, 0.25, 0.5, 0.75], atol=0.01)


def test_contours_are_labelled_away_from_the_corner_where_they_crowd(ax):
    grid = np.linspace(0.01, 12, 120)
    painters.contours(ax, [Surface(grid, grid, np.outer(*[grid * np.exp(-grid)] * 2))])
    assert [text.get_text() for text in ax.texts] == ["95%", "75%", "50%", "25%"]
    reaches = [max(text.get_position()) for text in ax.texts]
    assert reaches == sorted(reaches, reverse=True) and reaches[0] > 6 and reaches[-1] > 2


def test_thinning_keeps_outliers(ax):
    x = np.zeros(100_000)
    x[54_321] = 40
    painters.curves(ax, points=(x, np.arange(len(x))))
    assert len(ax.lines[0].get_xdata()) <= 4000
    assert ax.lines[0].get_xdata().max() == 40


def test_markers_are_hollow_where_the_interval_holds_the_reference(ax):
    painters.forest(ax, ["a", "b"], [1, 2], [-1, 1], [3, 3])
    [hollow] = [line for line in ax.lines if line.get_markerfacecolor() == "white"]
    assert list(hollow.get_xdata()) == [1]


def test_the_longest_stems_are_named_without_overlap():
    with panels(pyplot=False) as (figure, [ax]):
        painters.stems(ax, [5, 5.1, 4.9, 1, -2] + [0.1] * 40, [f"Country {i}" for i in range(45)])
    renderer = FigureCanvasAgg(figure).get_renderer()
    assert [text.get_text() for text in ax.texts] == ["Country 1", "Country 0", "Country 2"]
    boxes = [text.get_window_extent(renderer) for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.max) for box in boxes)
