"""Time the simplest fits beside compiled libraries. Ours run from a formula to errors, which theirs lack."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from harness import seconds, show
from samples import formula_for, sample

import copmodels as cm

# Our name of each family, with pyvinecopulib's and parameters that give a tau of about 0.45.
PAIRS = {
    "frank": ("frank", [5.0]),
    "gaussian": ("gaussian", [0.65]),
    "clayton": ("clayton", [1.6]),
    "gumbel": ("gumbel", [1.8]),
    "bb1": ("bb1", [0.6, 1.4]),
    "t": ("student", [0.65, 5.0]),
}


def peer_pair(values, family):
    """Fit a copula to the ranks, by maximum likelihood."""
    import pyvinecopulib as pv

    copula = pv.Bicop(getattr(pv.BicopFamily, family))
    copula.fit(pv.to_pseudo_obs(values), pv.FitControlsBicop(parametric_method="mle", num_threads=1))
    return copula


def pair(name, rows):
    """Return our seconds, and the peer's over those if it is installed."""
    family, params = PAIRS[name]
    values = np.asfortranarray(cm.copulas.get(name).rvs(*params, size=rows, rng=rows))
    data = pd.DataFrame(values, columns=["a", "b"])

    def fit():
        return cm.copreg("a + b ~ 1", data, margins="empirical", copula=name).fit()

    own = seconds(lambda: fit().bse, 25, 1.0)
    show(f"{name} copula on ranks, {rows:,} rows", 1000 * own, "ms")
    if not find_spec("pyvinecopulib"):
        return np.nan
    peer, gap = (
        seconds(lambda: peer_pair(values, family), 25, 1.0),
        peer_pair(values, family).loglik() - fit().llf,
    )
    label = f"  times quicker than pyvinecopulib ({1000 * peer:.3g} ms; llf {gap:+.1g} from ours)"
    show(label, peer / own, at_least=1 if rows > 1000 else None)
    return peer / own


def poisson(rows=500_000):
    data = sample(["poisson"] * 2, "independence", rows, 10).drop(columns="y2")
    formula = formula_for(data, theta=False)
    own = seconds(lambda: cm.copreg(formula, data, margins="poisson").fit().bse)
    show(f"One Poisson margin, {rows:,} rows and 10 covariates", own, "s")
    if find_spec("glum"):
        from glum import GeneralizedLinearRegressor

        x, y = data.filter(like="x"), data["y1"]
        peer = seconds(lambda: GeneralizedLinearRegressor(family="poisson", alpha=0).fit(x, y))
        show(f"  times quicker than glum ({peer:.3g} s)", peer / own, at_least=1.5)


def main():
    for rows in (10_000, 500):
        ratios = [pair(name, rows) for name in PAIRS]
        show(
            "Geometric mean of those ratios",
            np.exp(np.log(ratios).mean()),
            at_least=2 if rows > 1000 else None,
        )
    data = pd.DataFrame(cm.copulas.get("gaussian").rvs(0.65, size=50, rng=0), columns=["a", "b"])
    for margins in ("normal", "empirical"):
        fixed = seconds(lambda margins=margins: cm.copreg("a + b ~ 1", data, margins=margins).fit().bse, 50)
        show(f"Fixed cost: 50 rows, {margins} margins", 1000 * fixed, "ms", at_most=3)
    poisson()


if __name__ == "__main__":
    main()
