"""Survey errors, against `svyglm` and `degf` of R's survey."""

import pickle

import numpy as np
import pytest
from models.psych_samples import survey
from numpy.testing import assert_allclose

import copmodels as cm

DATA = survey()
DESIGN = {"groups": "unit", "strata": "stratum"}


def fitted(formula="N1 ~ gender + age", design=DESIGN, data=DATA, kind=cm.copreg, **options):
    return kind(formula, data, sample_weights="w", **options).fit(cov_type="survey", cov_kwds=design)


@pytest.mark.parametrize(
    ("options", "errors", "df"),
    [
        ({}, [0.15825840869, 0.06941569947, 0.00286809281], 28),
        (
            {"formula": "high ~ gender + age", "margins": "bernoulli"},
            [0.16672068589, 0.07395733577, 0.00418318055],
            28,
        ),
        ({"subset": DATA["unit"] > 0}, [0.17532578881, 0.07949066198, 0.00308379116], 21),
        ({"design": {"strata": "stratum"}}, [0.15167148682, 0.07560238932, 0.00313569792], 2771),
        ({"design": {"groups": "unit"}}, [0.1371587032, 0.0593218375, 0.0040020875], 7),
    ],
)
def test_errors_and_degrees_of_freedom_are_those_of_r(options, errors, df):
    results = fitted(**options)
    assert_allclose(results.bse.iloc[:3], errors, rtol=1e-6)
    assert_allclose(results.dof.iloc[:3], df)


def test_a_path_has_the_error_of_its_regression():
    results = fitted("N2 ~ N1 + gender", kind=cm.pathmodel, margins="normal")
    assert_allclose(
        results.coefficients(standardized=False)["se"].iloc[:2], [0.0160057836, 0.0464367176], rtol=1e-3
    )


def test_the_bootstrap_draws_within_strata():
    # Strata that differ would inflate the error of a bootstrap that ignored them.
    results = fitted("N1 ~ 1", data=DATA.assign(N1=DATA["N1"] + DATA["stratum"]))
    boot = results.bootstrap(400, rng=0)
    assert boot.kind == "cluster"
    assert boot.bse.iloc[0] == pytest.approx(results.bse.iloc[0], rel=0.1)


def test_the_design_is_named_saved_and_read_from_arrays():
    results = fitted("N1 + N2 ~ gender", missing="drop")
    assert "survey, 35 units in 7 strata" in str(results.summary())
    assert_allclose(pickle.loads(pickle.dumps(results)).conf_int(), results.conf_int())
    arrays = {"groups": DATA["unit"].astype(str).to_numpy(), "strata": DATA["stratum"].astype("category")}
    assert_allclose(fitted("N1 + N2 ~ gender", arrays, missing="drop").bse, results.bse)


def test_rows_without_a_stratum_are_dropped():
    gappy = DATA.assign(stratum=DATA["stratum"].mask(DATA.index < 5))
    assert_allclose(fitted(data=gappy).bse, fitted(data=DATA.iloc[5:]).bse)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": {}}, "needs cov_kwds"),
        ({"data": DATA[DATA["unit"] > 0]}, "stratum 0 has a single sampling unit"),
        ({"design": {"groups": np.zeros(len(DATA))}}, "The survey has a single"),
    ],
)
def test_a_design_without_a_variance_is_refused(options, message):
    with pytest.raises(cm.InputError, match=message):
        fitted(**options)
