"""The lines that R prints below a coefficient table."""

import math

from glmlite.report.number_format import decimal_exponent, format_number, format_numbers, round_decimals
from glmlite.report.text import align_right

_DEVIANCE_DIGITS = 5
_LIKELIHOOD_DECIMALS = 3


def glm_footer(
    *,
    family: str,
    dispersion: float,
    null_deviance: float,
    df_null: float,
    deviance: float,
    df_resid: float,
    rows_missing: int,
    aic: float,
    iterations: int,
) -> tuple[str, ...]:
    """The lines of R's ``summary.glm`` from the dispersion to the number of iterations.

    Parameters
    ----------
    family : str
        R's name for the family, such as ``"poisson"`` or ``"Negative Binomial(1.0741)"``.
    dispersion : float
        Fixed or estimated; NaN when no degrees of freedom are left to estimate it.
    null_deviance, deviance : float
        The deviances of the null model and of the fit.
    df_null, df_resid : float
        Their degrees of freedom, which frequency weights can make fractional.
    rows_missing : int
        The rows dropped for missing values.
    aic : float
        NaN, for a family with no likelihood, is shown as ``NA``.
    iterations : int
        The number of scoring iterations.

    Returns
    -------
    tuple of str
        The lines, blank ones included.
    """
    return (
        f"(Dispersion parameter for {family} family taken to be {format_number(dispersion)})",
        "",
        *deviance_footer(null_deviance, df_null, deviance, df_resid, rows_missing, aic),
        "",
        f"Number of Fisher Scoring iterations: {iterations}",
    )


def deviance_footer(
    null_deviance: float, df_null: float, deviance: float, df_resid: float, rows_missing: int, aic: float
) -> tuple[str, ...]:
    """The lines of `glm_footer` that every model has."""
    null_text, deviance_text = format_numbers([null_deviance, deviance], _DEVIANCE_DIGITS)
    df_null_text, df_resid_text = _degrees_of_freedom(df_null, df_resid)
    observations = "observation" if rows_missing == 1 else "observations"
    return (
        f"    Null deviance: {null_text}  on {df_null_text}  degrees of freedom",
        f"Residual deviance: {deviance_text}  on {df_resid_text}  degrees of freedom",
        *([f"  ({rows_missing} {observations} deleted due to missingness)"] if rows_missing else []),
        f"AIC: {'NA' if math.isnan(aic) else format_number(aic, _DEVIANCE_DIGITS)}",
    )


def theta_footer(theta: float, std_error: float, llf: float) -> tuple[str, ...]:
    """The lines that the summary of ``MASS::glm.nb`` adds to those of `glm_footer`.

    Parameters
    ----------
    theta : float
        The estimated shape; infinite when the counts are not overdispersed.
    std_error : float
        Its standard error, or NaN. Both are rounded to its third digit.
    llf : float
        The log-likelihood, which is shown doubled.

    Returns
    -------
    tuple of str
        The lines, beginning with two blank ones.
    """
    decimals = max(0, 2 - decimal_exponent(std_error)) if 0 < std_error < math.inf else _LIKELIHOOD_DECIMALS
    theta_text = _with_decimals(round_decimals(theta, decimals), decimals)
    std_error_text = _with_decimals(round_decimals(std_error, decimals), decimals)
    likelihood_text = _with_decimals(round_decimals(2 * llf, _LIKELIHOOD_DECIMALS), decimals)
    return (
        "",
        "",
        f"              Theta:  {theta_text} ",
        f"          Std. Err.:  {'NA' if math.isnan(std_error) else std_error_text} ",
        "",
        f" 2 x log-likelihood:  {likelihood_text} ",
    )


def _degrees_of_freedom(*counts: float) -> list[str]:
    """R holds these as integers, so 100000 is never ``1e+05``."""
    if all(float(count).is_integer() for count in counts):
        return align_right([str(int(count)) for count in counts])
    return format_numbers(counts, 7)


def _with_decimals(value: float, decimals: int) -> str:
    """Show at least `decimals`, unless R would choose scientific notation."""
    text = format_number(value)
    if "e" in text or not math.isfinite(value) or len(text.partition(".")[2]) >= decimals:
        return text
    return f"{value + 0.0:.{decimals}f}"
