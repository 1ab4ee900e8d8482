"""Time models whose rows lack responses, from formula to standard errors, with their restarts."""

import numpy as np
from bench_fits import gjrm
from harness import seconds, show
from selection_cells import PROBIT, ROY, dropouts, heckman, roy, treated_and_selected

import copmodels as cm

ROWS = 5000
EXTRAS = [f"w{j}" for j in range(5)]


def timed(formula, data, **options):
    return seconds(lambda: cm.copreg(formula, data, **options).fit().bse, 15)


def main():
    rng = np.random.default_rng(0)
    data = heckman(rng, ROWS).fillna(0).assign(**{name: rng.normal(size=ROWS) for name in EXTRAS})
    first, second = f"s ~ x + z + {' + '.join(EXTRAS)}", f" ~ x + {' + '.join(EXTRAS[1:])}"
    formula, margins = f"{first} | selected(y, s == 1){second}", [PROBIT, "normal"]
    own = timed(formula, data, margins=margins)
    show("Selection, 5,000 rows and 16 coefficients", 1000 * own, "ms")
    if peer := gjrm(data, first, f"y{second}", script="time_gjrm_selection.R"):
        gap = peer[1] - cm.copreg(formula, data, margins=margins).fit().llf
        show(
            f"  times quicker than GJRM ({peer[0]:.3g} s; llf {gap:+.1g} from ours)",
            peer[0] / own,
            at_least=10,
        )
    show("Switching, in such fits", timed(ROY, roy(rng, ROWS), margins=margins) / own)
    treated = "s ~ z + d | d ~ w + x | selected(y, s == 1) ~ x + d"
    for binary in (False, True):
        data, last = treated_and_selected(rng, ROWS, binary), PROBIT if binary else "normal"
        label = f"Selection and treatment, {'binary' if binary else 'normal'} outcome, in such fits"
        show(label, timed(treated, data, margins=[PROBIT, PROBIT, last]) / own)
    for count in (2, 4, 6):
        formula = " + ".join(f"y{j + 1}" for j in range(count)) + " ~ x"
        found = timed(formula, dropouts(rng, ROWS, count), missing="available")
        show(f"{count} responses with gaps, in such fits", found / own)


if __name__ == "__main__":
    main()
