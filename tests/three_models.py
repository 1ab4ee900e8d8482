"""One small fit of each model, which the tests of calls and interfaces share."""

from functools import cache

import copmodels as cm

DATA = cm.datasets.oecd()
FORMULA = "water + support ~ lifeexp"
KINDS = ("copreg", "suqr", "pathmodel")


def model_of(kind, **options):
    formula = "water ~ lifeexp | support ~ water + lifeexp" if kind == "pathmodel" else FORMULA
    return getattr(cm, kind)(formula, DATA, **options)


def fresh(kind):
    return model_of(kind).fit(**({"rng": 0} if kind == "suqr" else {}))


fitted = cache(fresh)
