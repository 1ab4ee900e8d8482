"""Time the choice of a vine, from formula to standard errors, beside pyvinecopulib's choice alone."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import seconds, show
from scipy import special

import copmodels as cm

sys.path.append(str(Path(__file__).parents[1]))
from vine_samples import normal_responses, random_vine

ROWS = 2000


def sample(dim, trees, seed=0):
    rng = np.random.default_rng(seed)
    return normal_responses(rng, *random_vine(rng, dim, trees), ROWS)


def chosen(data, margins="normal"):
    formula = f"{' + '.join(data.columns[:-1])} ~ x"
    return cm.copreg(formula, data, margins=margins, copula="vine").fit()


def copula_aic(results):
    size = len(results.model.copula.parameters)
    return 2 * size - 2 * (results.llf - results.llf_margins.sum())


def peer_choice(results):
    """Return a call that has pyvinecopulib choose among the same families, from the same probabilities."""
    import pyvinecopulib as pv

    names = ["indep", "gaussian", "student", "clayton", "gumbel", "frank", "joe", "bb1", "bb7"]
    families = [getattr(pv.BicopFamily, name) for name in names]
    controls = pv.FitControlsVinecop(family_set=families, selection_criterion="aic", num_threads=1)
    u = np.asfortranarray(special.ndtr(results.residuals().to_numpy()))
    return lambda: pv.Vinecop.from_data(u, controls)


def side_by_side(label, data):
    own, results = seconds(lambda: chosen(data).bse), chosen(data)
    show(f"Choosing a vine of 10 responses and 2,000 rows, {label}", own, "s")
    show("  with empirical margins", seconds(lambda: chosen(data, "empirical").bse), "s")
    if find_spec("pyvinecopulib"):
        choose = peer_choice(results)
        peer = seconds(choose)
        show(f"  times quicker than pyvinecopulib ({peer:.3g} s)", peer / own, at_least=2)
        # Where both choose the same vine, their optimisers' tolerances still leave some hundredths.
        show("  its AIC less ours", choose().aic() - copula_aic(results), at_least=-0.1)
    return own


def main():
    base = side_by_side("3 dependent trees", sample(10, 3))
    side_by_side("9 dependent trees", sample(10, 9))
    for dim in (20, 50):
        data, pairs = sample(dim, 3), dim * (dim - 1) / 2
        found = seconds(lambda data=data: chosen(data).bse)
        show(
            f"{dim} responses ({found:.3g} s): time for each pair, over that at 10",
            found / pairs / (base / 45),
            at_most=1,
        )


if __name__ == "__main__":
    main()
