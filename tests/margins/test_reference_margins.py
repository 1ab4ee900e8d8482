import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, assert_exact

from copmodels import margins

TABLE = pd.read_csv(REFERENCE / "families" / "margins.csv")


@pytest.mark.parametrize("method", ["logpdf", "logcdf", "logsf"])
@pytest.mark.parametrize("family", TABLE.family.unique())
def test_margin_matches_mpmath(family, method):
    for q, rows in TABLE[TABLE.family == family].groupby("q", dropna=False):
        margin = margins.get(family, q=None if np.isnan(q) else q)
        params = rows[["p1", "p2", "p3"]].dropna(axis=1).to_numpy().T
        assert_exact(getattr(margin, method)(rows.y, *params), rows[method])
