"""Every example in the README and the manual runs, in a scratch folder, without a warning."""

import re
import runpy
import sys

import matplotlib
import pytest
from support import ROOT

import copmodels as cm

matplotlib.use("agg")
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))
}
# Scripts that take arguments are run by the tests of their own models.
SCRIPTS = {
    "wellbeing.py": ["Kendall's tau", "119.289"],
    "four_steps.py": [
        "theta 1.6403, CvM 0.2154",
        "statistic = 4.3426, df = 1, p-value = 0.0[5-8]",
        "South Africa",
    ],
    "time_varying.py": [r"theta:s\(time\)", "HAC, 10 lags"],
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    monkeypatch.setattr(cm.margins, "REGISTRY", dict(cm.margins.REGISTRY))
    monkeypatch.setattr(cm.copulas, "REGISTRY", dict(cm.copulas.REGISTRY))
    yield
    matplotlib.pyplot.close("all") if "matplotlib.pyplot" in sys.modules else None


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")
@pytest.mark.parametrize("page", BLOCKS)
def test_the_page_runs(page):
    names = {"__name__": "__main__"}
    for block in BLOCKS[page]:
        exec(compile(block, page, "exec"), names)
    assert names["cm"] is cm


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_script_prints_its_findings(script, capsys):
    runpy.run_path(ROOT / "docs" / "examples" / script, run_name="__main__")
    printed = capsys.readouterr().out
    assert [pattern for pattern in SCRIPTS[script] if not re.search(pattern, printed)] == []
