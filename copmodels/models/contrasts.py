"""Tests of linear constraints, as statsmodels holds them, with the results' own p-values."""

import numpy as np
from statsmodels.stats.contrast import ContrastResults

from copmodels.fitted.coefficients import Coefficients


class Contrasts(ContrastResults):
    """Constraints ``matrix @ coefficients = constants``, each tested alone.

    `df` puts a plain t law, or with infinity the normal one, in place of each constraint's own.
    """

    def __init__(
        self, coefficients: Coefficients, matrix: np.ndarray, constants: np.ndarray, df: float | None
    ) -> None:
        self._delta, self._gap = coefficients.delta, coefficients.combined(matrix, constants)
        self._constants, self._is_plain = constants, df is not None
        gap, dof = (
            self._delta.along(self._gap, 0.05),
            self._delta.df(self._gap) if df is None else np.array(df),
        )
        # statsmodels gives the error and the statistic of a single constraint as matrices.
        shape = (1, 1) if len(matrix) == 1 else -1
        effect, sd, statistic = gap.estimate + constants, gap.se.reshape(shape), gap.statistic.reshape(shape)
        if np.isinf(dof).all():
            super().__init__(effect=effect, statistic=statistic, sd=sd, distribution="norm")
        else:
            super().__init__(effect=effect, t=statistic, sd=sd, df_denom=np.squeeze(dof)[()])
        if df is None:
            self.pvalue = np.squeeze(gap.pvalue)

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        if self._is_plain:
            return super().conf_int(alpha)
        gap = self._delta.along(self._gap, alpha)
        return np.column_stack([gap.lower + self._constants, gap.upper + self._constants])


def joint_contrast(
    coefficients: Coefficients,
    matrix: np.ndarray,
    constants: np.ndarray,
    use_f: bool,
    df_resid: float,
    scalar: bool,
) -> ContrastResults:
    """Test constraints together. Where the law is the chi-square, an F test has `df_resid`."""
    test = coefficients.delta.wald(coefficients.combined(matrix, constants))
    statistic = test.statistic if scalar else np.full((1, 1), test.statistic)
    if use_f and np.isinf(test.denominator):
        return ContrastResults(F=statistic / test.df, df_denom=df_resid, df_num=test.df)
    if use_f:
        result = ContrastResults(F=statistic / test.df, df_denom=test.denominator, df_num=test.df)
    else:
        result = ContrastResults(
            df_denom=test.df, statistic=statistic, distribution="chi2", dist_args=(test.df,)
        )
    result.pvalue = np.array(test.pvalue)
    return result
