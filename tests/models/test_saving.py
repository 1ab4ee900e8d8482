"""Saved results open whole: in a fresh process, and from the files of each format version."""

import copy
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import REFERENCE

import copmodels as cm
from copmodels.storage import archive as storage

DATA = cm.datasets.oecd().assign(half=lambda d: np.where(d.index < "L", "early", "late"))
FITS = {
    "copreg": lambda: cm.copreg(
        "water ~ s(lifeexp, k=5) + half | support ~ bs(lifeexp, df=4) | theta ~ center(lifeexp)",
        DATA,
        margins=[cm.margins.MBUR(0.4, "cloglog"), "beta"],
        copula="gumbel180",
    ).fit(),
    "suqr": lambda: cm.suqr("water + support ~ cr(lifeexp, df=3, constraints='center') + half", DATA).fit(
        draws=400, chains=8, rng=0
    ),
    "pathmodel": lambda: cm.pathmodel("water ~ log(lifeexp) | support ~ water + log(lifeexp)", DATA).fit(),
}
SHOW = "str(r.summary()) + r.predict({'lifeexp': 80, 'half': 'late', 'water': 0.8}).to_csv()"
SHOW += " + r.report(reps=19).to_html()"


@pytest.fixture(params=FITS, scope="module")
def results(request):
    return FITS[request.param]()


def test_a_fresh_process_gives_the_same_summary_predictions_and_report(results, tmp_path):
    results.save(tmp_path / "fit")
    (tmp_path / "pickle").write_bytes(pickle.dumps(results))
    code = f"""
import pathlib, pickle, copmodels as cm
for name, r in dict(a=cm.load("fit"), b=pickle.loads(pathlib.Path("pickle").read_bytes())).items():
    pathlib.Path(name).write_text({SHOW}, "utf-8")"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    expected = eval(SHOW, {"r": results, "cm": cm})
    assert [(tmp_path / name).read_text("utf-8") == expected for name in "ab"] == [True, True]


def test_a_deep_copy_is_equal_and_separate(results):
    other = copy.deepcopy(results)
    pd.testing.assert_frame_equal(other.summary_frame(), results.summary_frame())
    other.params.iloc[0] += 1
    assert other.params.iloc[0] != results.params.iloc[0]
    assert copy.deepcopy(results.model).exog_names == results.model.exog_names


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", FITS)
def test_files_of_every_version_open_whole(name, version):
    loaded = cm.load(REFERENCE / "saved" / f"{name}-{version}.cm")
    expected = pd.read_csv(REFERENCE / "saved" / f"{name}-1.csv", index_col=0)
    np.testing.assert_allclose(loaded.predict(DATA), expected, rtol=1e-9)
    numbers = pd.read_csv(REFERENCE / "saved" / f"{name}-1-params.csv", index_col=0)
    pd.testing.assert_frame_equal(
        pd.DataFrame({"params": loaded.params, "bse": loaded.bse}), numbers, rtol=1e-9
    )
    assert "Provenance" in loaded.report(reps=0).to_text()


@pytest.mark.parametrize("name", ["copreg", "pathmodel"])
def test_pickles_of_version_1_open_whole(name):
    loaded = pickle.loads((REFERENCE / "saved" / f"{name}-1.pickle").read_bytes())
    expected = pd.read_csv(REFERENCE / "saved" / f"{name}-1.csv", index_col=0)
    np.testing.assert_allclose(loaded.predict(DATA), expected, rtol=1e-9)


@pytest.mark.parametrize("kernel", ["Nehalem", "Prescott"])
def test_a_cyclic_smooth_is_the_same_under_other_linear_algebra(kernel, tmp_path):
    # The basis comes from a decomposition with tied values, which each processor's code may turn its own way.
    old, hours = REFERENCE / "saved" / "cyclic-1.cm", {"hour": list(range(24))}
    results = cm.load(old)
    results.save(tmp_path / "fit")
    (tmp_path / "pickle").write_bytes(pickle.dumps(results))
    code = f"""
import pathlib, pickle, numpy, copmodels as cm
fits = cm.load("fit"), pickle.loads(pathlib.Path("pickle").read_bytes()), cm.load({str(old)!r})
numpy.save("curves", [fit.predict({hours})["y"] for fit in fits])"""
    environment = os.environ | {"OPENBLAS_CORETYPE": kernel}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, env=environment)
    saved, pickled, migrated = np.load(tmp_path / "curves.npy")
    np.testing.assert_allclose([saved, pickled], [results.predict(hours)["y"]] * 2, atol=1e-12)
    np.testing.assert_allclose(migrated, pd.read_csv(old.with_suffix(".csv"))["y"], atol=1e-5)


def test_a_function_that_has_changed_is_refused(tmp_path):
    settings = {"divisor": 10}

    def decades(x):
        return x / settings["divisor"]

    results, old = cm.copreg("water ~ decades(lifeexp)", DATA).fit(), REFERENCE / "saved" / "function-1.cm"
    results.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(cm.load(old).predict(DATA), results.predict(DATA))
    settings["divisor"] = 3
    with pytest.raises(cm.InputError, match="decades"):
        results.predict(DATA)
    for path in (tmp_path / "fit", old):
        with pytest.raises(cm.InputError, match="decades"):
            cm.load(path)


@pytest.mark.parametrize(
    ("formula", "options", "fit"),
    [
        (
            "water + rank ~ lifeexp",
            {"margins": ["ald", "ordinal"]},
            {"cov_type": "cluster", "cov_kwds": {"groups": "code"}},
        ),
        (
            "high + code ~ lifeexp",
            {"margins": ["bernoulli", "zero_inflated_poisson"], "freq_weights": np.arange(41) % 3},
            {},
        ),
        (
            "censored(water, right=water > 0.9) + support + lifeexp ~ 1",
            {"margins": {"lifeexp": "gumbel_l"}},
            {"estimator": "fml"},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::copmodels.FitWarning")
def test_every_kind_of_fit_round_trips(formula, options, fit, tmp_path):
    data = DATA.assign(
        rank=pd.qcut(DATA.support, 3, ["low", "mid", "high"]), high=DATA.water > 0.85, code=np.arange(41) % 5
    )
    results = cm.copreg(formula, data, **options).fit(**fit)
    results.save(tmp_path / "fit")
    loaded = cm.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(results.summary())
    pd.testing.assert_frame_equal(loaded.bootstrap(10, rng=0).draws, results.bootstrap(10, rng=0).draws)


def test_damaged_and_newer_files_are_named(tmp_path, monkeypatch):
    results, path = FITS["pathmodel"](), tmp_path / "fit"
    results.save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(cm.InputError, match="truncated"):
        cm.load(path)
    with monkeypatch.context() as patched:
        patched.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        results.save(path)
    with pytest.raises(cm.InputError, match="newer"):
        cm.load(path)
    storage.write_state(path, {"kind": "PathResults"})
    with pytest.raises(cm.InputError, match="damaged"):
        cm.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    results, path = FITS["pathmodel"](), tmp_path / "fit"
    path.write_text("old")

    def full_disk(*args, **options):
        raise OSError("No space left")

    monkeypatch.setattr(zipfile.ZipFile, "open", full_disk)
    with pytest.raises(OSError, match="No space"):
        results.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_users_own_code_must_be_there_on_loading(tmp_path):
    def decades(x):
        return x / 10

    class Wider(cm.margins.Normal):
        pass

    def load_elsewhere():
        return cm.load(tmp_path / "fit")

    results = cm.copreg("water ~ decades(lifeexp)", DATA).fit()
    results.save(tmp_path / "fit")
    with pytest.raises(cm.InputError, match="decades"):
        load_elsewhere()
    assert cm.load(tmp_path / "fit").llf == copy.deepcopy(results).llf == results.llf
    cm.copreg("water ~ lifeexp", DATA, margins=Wider()).fit().save(tmp_path / "fit")
    with pytest.raises(cm.InputError, match="Wider.*register"):
        load_elsewhere()


def test_the_labels_of_rows_that_were_left_out_are_not_saved(tmp_path):
    data = cm.datasets.oecd().assign(ward=pd.Categorical(["north", "south"] * 20 + ["confidential"]))
    cm.copreg("water ~ ward", data, subset=data["ward"] != "confidential").fit().save(tmp_path / "wards.cm")
    with zipfile.ZipFile(tmp_path / "wards.cm") as archive:
        held = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")
    assert b"north" in held and b"confidential" not in held


def test_a_changed_function_is_noticed_in_format_1_without_a_likelihood():
    power, path = 1.0, REFERENCE / "saved" / "empirical-1.cm"

    def raised(x):
        return x**power

    expected = cm.copreg("water ~ lifeexp", cm.datasets.oecd()).fit().params[:2]
    np.testing.assert_allclose(cm.load(path).params, expected, rtol=1e-6)
    power = 1.02
    with pytest.raises(cm.FormulaError, match="no longer gives the values"):
        cm.load(path)
