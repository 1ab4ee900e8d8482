"""What a notebook shows once a real kernel has run it, and what a narrow terminal prints."""

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from reporting.fitted import OECD_FORMULA, oecd
from reporting.programs import browser_page

CELLS = {
    "fit": (
        "import copmodels as cm\n"
        f"res = cm.copreg({OECD_FORMULA!r}, cm.datasets.oecd(), margins='mbur', copula='gumbel').fit()\n"
        "res"
    ),
    "figure last": "res.plot_coefficients()",
    "figure kept": "figure = res.plot_coefficients()",
    "figure again": "figure",
    "test": "res.gof(reps=9, rng=0)",
    "test with a bar": "res.gof(reps=9, rng=0, progress=True)",
}
# How JupyterLab aligns the cells of any table in an output.
HOST_STYLE = ":not(.jp-RenderedMarkdown).jp-RenderedHTMLCommon :is(td, th, tr) { text-align: right }"


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND", raising=False)
        for setting in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
            patch.setenv(setting, str(folder))
        NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(folder)}}).execute()
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells)}


@pytest.mark.parametrize("cell", ["figure last", "figure kept", "figure again"])
def test_a_figure_is_drawn_once(outputs, cell):
    assert ["image/png" in output.get("data", {}) for output in outputs[cell]] == [True]


def test_a_bootstrap_prints_only_its_result_and_any_bar_that_is_asked_for(outputs):
    assert [output.output_type for output in outputs["test"]] == ["execute_result"]
    printed = "".join(output.get("text", "") for output in outputs["test with a bar"])
    assert "0%|" in printed
    assert "Warning" not in printed


def test_headings_and_terms_stand_left_under_jupyters_own_style(outputs):
    [summary] = outputs["fit"]
    with browser_page(1000) as page:
        page.set_content(
            f'<style>{HOST_STYLE}</style><div class="jp-RenderedHTMLCommon">{summary.data["text/html"]}</div>'
        )
        sides = {
            cells: set(page.eval_on_selector_all(cells, "all => all.map(c => getComputedStyle(c).textAlign)"))
            for cells in ("th[scope=rowgroup]", "th[scope=row]", "td.num")
        }
    assert sides == {"th[scope=rowgroup]": {"left"}, "th[scope=row]": {"left"}, "td.num": {"right"}}


def test_a_narrow_terminal_loses_no_column_of_an_estimate_table(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    effects = oecd().get_margeff()
    # In a terminal, pandas drops the columns that do not fit.
    with pd.option_context("display.max_columns", 0):
        assert "..." in repr(effects.summary_frame())
        assert "..." not in repr(oecd().equations["water"])
        fit, new = oecd(), {"lifeexp": [80]}
        frames = fit.summary_frame(), fit.dependence(new), fit.get_prediction(new), fit.maxima
        assert ["..." in repr(frame) for frame in frames] == [False] * 4
        printed = repr(effects)
    assert "..." not in printed
    assert all(column in printed for column in effects.columns)
