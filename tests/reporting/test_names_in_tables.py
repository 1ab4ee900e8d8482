"""Tables keep every row, and their shape, whatever the names in them."""

import numpy as np
import pandas as pd
import pytest
from reporting.programs import compile_latex
from support import simulate
from three_models import DATA
from wcwidth import wcswidth

import copmodels as cm
from copmodels.reporting.document import Table


@pytest.mark.parametrize("kind", ["copreg", "suqr"])
def test_a_response_that_is_named_like_a_parameter_keeps_its_rows(kind):
    data = DATA.rename(columns={"water": "Ozone", "support": "sigma(Ozone)"})
    model = getattr(cm, kind)('Ozone + Q("sigma(Ozone)") ~ lifeexp', data)
    results = model.fit(rng=0) if kind == "suqr" else model.fit()
    column = cm.compare(results).frame["Model 1"]
    assert sorted(column) == sorted(results.params)
    assert column['Q("sigma(Ozone)")', "Intercept"] == results.params['Q("sigma(Ozone)"):Intercept']
    assert column["sigma(Ozone)", "Intercept"] == results.params["sigma(Ozone):Intercept"]


@pytest.mark.parametrize("kind", ["copreg", "pathmodel"])
def test_one_label_for_several_names_loses_nothing(kind):
    results = getattr(cm, kind)("y1 + y2 ~ x + z", simulate(["normal"] * 2, "gaussian", 100, 0)).fit()
    frame = cm.compare([results, results], labels={"y1": "Y", "y2": "Y", "x": "X", "z": "X"}).frame
    assert frame.index.is_unique
    assert sorted(frame["Model 2"]) == sorted(results.params)


def test_ordered_models_show_their_links():
    data = DATA.assign(y=np.arange(41) % 3)
    fits = [
        cm.copreg("y ~ lifeexp", data, margins=cm.margins.get("ordinal", link)).fit()
        for link in ("logit", "probit")
    ]
    assert list(cm.compare(fits).footer.loc["Links"]) == ["logit", "probit"]


def test_a_frame_of_results_compiles(tmp_path):
    data = DATA.assign(log_x=np.log(DATA.lifeexp), **{"β & 5%": np.arange(41) % 5, "[a] #": DATA.water})
    effects = cm.copreg('Q("[a] #") + support ~ log_x + Q("β & 5%")', data).fit().get_margeff()
    tables = effects.to_latex(), effects.to_latex(columns=["se"], formatters={"se": "{:.1f}".format})
    source = r"\documentclass{article}\usepackage{booktabs}\begin{document}\tiny\noindent %s\end{document}"
    (tmp_path / "effects.tex").write_text(source % "\n\n".join(tables), encoding="utf-8")
    assert r"log\_x" in tables[0]
    assert "& 5%" in compile_latex(tmp_path / "effects.tex")
    assert "log_x" in effects.to_latex(escape=False)


def test_thai_and_devanagari_line_up():
    names = ["ที่อยู่ปัจจุบันนี้", "आयु", "कुल मूल्य", "水", "age"]
    lines = Table(pd.DataFrame({"น้ำดื่ม": 1.5, "b": 2.5}, names), "").to_text().splitlines()
    assert len(lines) == len(names) + 4
    assert {wcswidth(line) for line in lines} == {len(lines[0])}
