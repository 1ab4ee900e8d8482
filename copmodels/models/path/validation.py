"""Checks of a path model: cross-validation against least squares, and the normality of each variable."""

from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from copmodels.arguments import checked_count
from copmodels.errors import DataError, InputError, UnsupportedError
from copmodels.fitted.model import information_criteria
from copmodels.models.path.fit import PathFit
from copmodels.models.path.prediction import known_rows, residuals
from copmodels.models.path.specification import PathSpecification
from copmodels.repetition import BATCH_VALUES, Repetition
from copmodels.sizes import require_within

METHODS = ("copula", "least squares")


def _is_smoothed(spec: PathSpecification, v: int) -> bool:
    """Tell whether a variable has no density or probabilities of its own."""
    return not spec.likelihood.margins[spec.places[v]].assumes_distribution and v not in spec.thresholded


def _window(y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the half-width over which to average an empirical density, and its effective parameters.

    The first is Silverman's rule for a flat kernel. The second adds up each row's share of its own estimate.
    """
    order = np.argsort(y)
    y, weights = y[order], weights[order]
    below = np.r_[0.0, np.cumsum(weights)]
    spread = np.sqrt(np.cov(y, aweights=weights, ddof=0))
    quartiles = np.quantile(y, [0.25, 0.75], weights=weights, method="inverted_cdf")
    window = 1.57 * min(spread, np.ptp(quartiles) / 1.34 or spread) * below[-1] ** -0.2
    neighbours = below[np.searchsorted(y, y + window, "right")] - below[np.searchsorted(y, y - window)]
    return float(window), float(np.sum(weights / neighbours))


def _fold_scores(fit: PathFit, response: int, held: pd.DataFrame, held_weights: np.ndarray) -> list[float]:
    """Return the training and test MSE, the test log-likelihood, the AIC, the BIC, and 1 if unconverged."""
    spec, columns = fit.spec, [response, *fit.spec.structure.causes[response]]
    (seen, trained), (unseen, tested) = (known_rows(spec, columns, rows) for rows in (None, held))
    weights, held_weights = spec.weights.per_row[trained], held_weights[tested]
    window, size = 0.0, float(len(spec.margins[spec.places[response]].parameters))
    if _is_smoothed(spec, response):
        window, size = _window(seen[response], weights)
    size += len(spec.chosen.parameters) + (len(spec.structure.parents[response]) - 1 if spec.by_pair else 0)
    given = {j: np.r_[seen[j], unseen[j]] for j in seen}
    y = given.pop(response)
    fitted = fit.regression(response, given)
    (train_error, test_error), (train, test) = (
        np.split(values, [len(weights)])
        for values in ((y - fitted.mean()) ** 2, fitted.log_density(y, window))
    )
    criteria = information_criteria(train @ weights, size, spec.weights.copies[trained].sum())
    errors = np.average(train_error, weights=weights), np.average(test_error, weights=held_weights)
    return [*errors, test @ held_weights, criteria["aic"], criteria["bic"], not fit.converged]


def _scores(fit: PathFit, response: int, folds: np.ndarray) -> np.ndarray:
    """Return `_fold_scores` for each fold and method."""
    spec, rows = fit.spec, []
    for fold in range(folds.max() + 1):
        held = folds == fold
        try:
            # The sample learns its transforms afresh, so not even a centring sees the test rows.
            train = spec.of_sample(spec.sample.take(~held))
            fits = [fit.estimated(model) for model in (train, train.normal())]
        except DataError as error:
            raise DataError(f"The model cannot be fitted without fold {fold + 1}. {error}") from error
        rows.append(
            [
                _fold_scores(model, response, spec.frame[held], fit.spec.weights.per_row[held])
                for model in fits
            ]
        )
    return np.array(rows)


def cross_validate(
    fit: PathFit, response: int, k: int, folds: str | ArrayLike | None, repetition: Repetition
) -> pd.DataFrame:
    """Compare the model with least squares in predicting one response from its regressors."""
    spec, codes = fit.spec, None
    if folds is not None:
        codes = pd.factorize(spec.sample.align(folds, "folds"))[0]
        if codes.min() < 0 or codes.max() < 1 or repetition.reps != 1:
            raise InputError("folds must put every row in one of two or more folds, and goes with reps=1.")
    elif checked_count(k, "k", 2) > spec.nobs:
        raise InputError(f"k must be at most the number of rows, {spec.nobs}.")
    n_folds = k if codes is None else codes.max() + 1
    require_within("folds times reps", n_folds, checked_count(repetition.reps, "reps"))

    def task(rng: np.random.Generator, count: int) -> np.ndarray:
        splits = (rng.permutation(spec.nobs) % k if codes is None else codes for _ in range(count))
        return np.array([_scores(fit, response, split) for split in splits])

    # Each split is a batch of its own, as it takes several fits.
    scores = repetition.run(task, BATCH_VALUES, "Cross-validation")
    train, test, loglik, aic, bic, failed = scores.reshape(-1, *scores.shape[2:]).T
    values, seen = known_rows(spec, [response])
    unit = np.cov(values[response], aweights=spec.weights.per_row[seen], ddof=0)
    columns: dict[str, np.ndarray] = {}
    for name, errors in (("train_mse", train / unit), ("test_mse", test / unit)):
        columns |= {name: errors.mean(axis=1), f"{name}_sd": errors.std(axis=1, ddof=1)}
    columns |= {
        "test_loglik": loglik.sum(axis=1) / len(scores),
        "aic": aic.mean(axis=1),
        "bic": bic.mean(axis=1),
    }
    table, name = pd.DataFrame(columns, list(METHODS)), spec.structure.names[response]
    table.attrs["notes"] = [
        f"Means and standard deviations over {train.shape[1]} folds. The MSE is in units of the variance "
        f"of {name}, {unit:.4g}. Likelihoods are of {name} given its regressors: summed over the held-out "
        "rows, and for the AIC and BIC over each training set.",
    ]
    if response in spec.thresholded:
        table.loc[METHODS[1], ["test_loglik", "aic", "bic"]] = np.nan
        table.attrs["notes"].append("Least squares gives categories no probabilities, and so no likelihood.")
    if _is_smoothed(spec, response):
        table.attrs["notes"].append(
            "The empirical margin's density is a kernel estimate, charged its effective number of parameters."
        )
    if failed.any():
        table.attrs["notes"].append(f"{failed.sum():.0f} of the fits did not converge.")
    return table


def normality(fit: PathFit, of_residuals: bool = True) -> pd.DataFrame:
    """Return the shape of each equation's least-squares residuals, or of each variable, with two tests."""
    # This module of statsmodels is slow to import.
    from statsmodels.stats.diagnostic import lilliefors

    spec, repeated = fit.spec, None
    with suppress(UnsupportedError):
        repeated = spec.weights.repeated_rows()
    rows, columns = [], {name: outcome.values for name, outcome in zip(spec.responses, spec.sample.outcomes)}
    if of_residuals:
        left = residuals(fit if spec.is_normal else fit.least_squares, "response")
        columns = {name: left[name].to_numpy() for name in left}
    for values in columns.values():
        y = values if repeated is None else values[repeated]
        z = stats.zscore(y[~np.isnan(y)] - np.nanmean(y))
        skewness, kurtosis = np.mean(z * z * z), np.mean((z * z) ** 2) - 3
        jarque_bera = len(z) / 6 * (skewness**2 + kurtosis**2 / 4)
        distance, pvalue = lilliefors(z, pvalmethod="approx") if len(z) > 4 else (np.nan, np.nan)
        rows.append([skewness, kurtosis, distance, pvalue, jarque_bera, stats.chi2.sf(jarque_bera, 2)])
    return pd.DataFrame(rows, list(columns), ["skewness", "kurtosis", "ks", "ks_pvalue", "jb", "jb_pvalue"])
