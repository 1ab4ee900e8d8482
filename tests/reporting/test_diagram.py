from itertools import combinations, product

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Polygon
from reporting.samples import AWKWARD, LONG

from copmodels.errors import InputError
from copmodels.reporting.plotting.diagram import draw_path_diagram

NAMES = ["age", LONG, AWKWARD, "body mass index", *(f"x{i}" for i in range(8))]


def labelled(pairs):
    pairs = list(pairs)
    return dict(zip(pairs, np.linspace(-0.9, 0.5, len(pairs))))


def random_graph(seed):
    rng = np.random.default_rng(seed)
    nodes = NAMES[: rng.integers(6, 13)]
    draws = {pair: rng.random() for pair in combinations(nodes, 2)}
    return (
        nodes,
        [pair for pair in draws if draws[pair] < 0.3],
        [pair for pair in draws if draws[pair] > 0.85],
    )


GRAPHS = {
    "alone": (NAMES[:1], [], []),
    "regression": (NAMES, product(NAMES[:11], NAMES[11:]), combinations(NAMES[:11], 2)),
    "shared": (
        NAMES,
        product(NAMES[:5], NAMES[5:]),
        [*combinations(NAMES[:5], 2), *combinations(NAMES[5:], 2)],
    ),
    "saturated": (NAMES, combinations(NAMES, 2), []),
    **{f"random {seed}": random_graph(seed) for seed in range(5)},
}


def assert_no_overlaps(figure, node_count, joints=0):
    renderer = FigureCanvasAgg(figure).get_renderer()
    [ax] = figure.axes
    ax.apply_aspect()
    boxes = [patch.get_window_extent(renderer) for patch in ax.patches if isinstance(patch, FancyBboxPatch)]
    heads = [patch.get_window_extent(renderer) for patch in ax.patches if isinstance(patch, Polygon)]
    labels = [text.get_window_extent(renderer) for text in ax.texts if text.get_bbox_patch()]
    names = [
        text
        for text in ax.texts
        if not text.get_bbox_patch() and not text.get_text().startswith(("Only", "Slopes"))
    ]
    assert (len(boxes), len(labels)) == (node_count, len(ax.lines) - joints)
    assert not any(a.overlaps(b) for a, b in combinations(boxes + labels, 2))
    assert not any(a.overlaps(b) for a, b in product(heads, labels))
    for name in (text.get_window_extent(renderer) for text in names):
        assert any(box.contains(*name.min) and box.contains(*name.max) for box in boxes)
    paths = [line.get_transform().transform_path(line.get_path()) for line in ax.lines]
    for label in labels:
        assert sum(path.intersects_bbox(label, filled=False) for path in paths) == 1
    for path in paths:
        assert not any(path.intersects_bbox(box.padded(-0.5), filled=False) for box in boxes)
        boxes_and_line = [*boxes, *labels, path.get_extents()]
        assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes_and_line)


@pytest.mark.parametrize("name", GRAPHS)
def test_nothing_overlaps(name):
    nodes, paths, correlations = GRAPHS[name]
    captions = {nodes[-1]: "R² = 0.72"}
    figure = draw_path_diagram(
        nodes, labelled(paths), labelled(correlations), digits=3, captions=captions, pyplot=False
    )
    assert_no_overlaps(figure, len(nodes))


@pytest.mark.parametrize("seed", range(4))
def test_moderators_end_on_arrows_and_levels_share_one(seed):
    nodes, pairs, correlations = random_graph(seed)
    paths = labelled(pairs) | {pairs[0]: {"low": 0.1, "high": -0.2}}
    moderators = {("w", *pair): {"": 0.3, "× z": 0.1} for pair in pairs[:2]}
    figure = draw_path_diagram(
        [*nodes, "w"], paths, labelled(correlations), moderators=moderators, pyplot=False
    )
    assert_no_overlaps(figure, len(nodes) + 1, joints=2)
    assert {"low: 0.10\nhigh: −0.20", "0.30\n× z: 0.10"} <= {text.get_text() for text in figure.axes[0].texts}


def test_long_arrows_do_not_run_along_each_other():
    sides = {"c": "wah", "p": "wah", "n": "wah", "b": "cpa", "t": "ph", "k": "ph", "r": "n", "s": "bwrte"}
    paths = [(source, target) for target, side in sides.items() for source in side]
    correlations = [*combinations("wahe", 2), *combinations("cpn", 2), ("t", "k")]
    captions = dict.fromkeys(sides, "R² = 0.50")
    figure = draw_path_diagram(
        list("wahecpnbtkrs"),
        labelled(paths),
        labelled(correlations),
        digits=3,
        captions=captions,
        pyplot=False,
    )
    for one, two in combinations((line.get_xydata() for line in figure.axes[0].lines), 2):
        near = np.linalg.norm(one[1:, None] - two, axis=-1).min(axis=1) < 2.5
        assert np.linalg.norm(np.diff(one, axis=0), axis=1)[near].sum() < 40


def test_a_diagram_shrinks_to_the_callers_axes():
    nodes, paths, correlations = random_graph(0)
    ax = Figure((7, 4), dpi=200).subplots()
    assert draw_path_diagram(nodes, labelled(paths), labelled(correlations), digits=3, ax=ax) is ax.figure
    assert_no_overlaps(ax.figure, len(nodes))


def test_arrows_point_right_and_weak_ones_are_dashed():
    paths = {("x", "m"): 0.5, ("m", "y"): -0.4}
    [ax] = draw_path_diagram(
        ["y", "m", "x", "z"], paths, {("x", "z"): 0.1}, digits=1, weak=[("z", "x")], pyplot=False
    ).axes
    x = {text.get_text(): text.get_position()[0] for text in ax.texts}
    assert x["0.1"] < x["x"] == x["z"] < x["0.5"] < x["m"] < x["−0.4"] < x["y"]
    assert [line.is_dashed() for line in ax.lines] == [False, False, True]
    heads = [patch.get_xy() for patch in ax.patches if isinstance(patch, Polygon)]
    assert len(heads) == 4
    assert all(tip[0] > base[0] for tip, base, *_ in heads)


def test_only_the_strongest_of_many_correlations_are_drawn():
    correlations = labelled(combinations(NAMES[4:10], 2))
    [ax] = draw_path_diagram(NAMES[4:10], {}, correlations, digits=3, pyplot=False).axes
    texts = [text.get_text() for text in ax.texts]
    assert "10 strongest of 15" in texts[-1].replace("\n", " ")
    assert {"−0.900", "0.500"} <= set(texts)
    assert not {"−0.100", "0.100"} & set(texts)


def test_a_number_that_rounds_to_zero_has_no_sign():
    [ax] = draw_path_diagram(["x", "y"], {("x", "y"): -0.004}, {}, pyplot=False).axes
    assert "0.00" in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize(
    ("pairs", "message"), [(["ab", "ba"], "cycle"), (["ac"], "'c', which is not a node"), (["aa"], "itself")]
)
def test_bad_graphs_are_explained(pairs, message):
    with pytest.raises(InputError, match=message):
        draw_path_diagram(["a", "b"], labelled(map(tuple, pairs)), {}, pyplot=False)
