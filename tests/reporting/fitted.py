"""Data and fits that the tests of reports and figures share."""

from functools import cache

import numpy as np
import pandas as pd

import copmodels as cm
from copmodels.reporting.document.blocks import Figure, Notice, Paragraph, walk

OECD_FORMULA = "water + support ~ log(lifeexp/100) | theta ~ lifeexp"


@cache
def oecd(formula=OECD_FORMULA, copula="gumbel"):
    return cm.copreg(formula, cm.datasets.oecd(), margins="mbur", copula=copula).fit()


@cache
def mixed(n=150):
    """Return normal responses y1 to y3, others of every kind made from them, and covariates."""
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(0, 3, n), "g": rng.choice(list("abc"), n)})
    errors = rng.normal(size=(n, 3)) + rng.normal(size=(n, 1))
    data = data.assign(
        y1=1 + 2 * data.x + errors[:, 0], y2=errors[:, 1] - 2 * (data.g == "b"), y3=errors[:, 2]
    )
    return data.assign(
        wave=3 * np.sin(2 * data.z) + errors[:, 0],
        opposed=-errors[:, 0] + rng.normal(size=n),
        passed=np.where(data.y1 > 1, "yes", "no"),
        grade=pd.cut(data.y3, [-9, -1, 1, 9], labels=["low", "fair", "high"]),
        cost=np.where(errors[:, 0] < -1, 0, np.exp(0.2 * data.y1)),
        floored=data.y1.clip(lower=0),
        separated=(data.x > 0).astype(int),
        copies=rng.integers(1, 4, n),
        school=np.arange(n) // 5,
        day=pd.date_range("2001-01-01", periods=n, freq="W"),
    )


def prose(report):
    """Return a report's paragraphs, warnings and captions as one text."""
    blocks = list(walk(report.blocks))
    texts = [block.text for block in blocks if isinstance(block, Paragraph | Notice)]
    return " ".join(texts + [block.caption for block in blocks if isinstance(block, Figure)])


def figures(report):
    """Return a report's figures by name."""
    return {block.name: block for block in walk(report.blocks) if isinstance(block, Figure)}
