"""Plots of models and proportions. matplotlib is imported only when one is drawn."""

from typing import TYPE_CHECKING, Any

from glmlite.errors import GlmliteError
from glmlite.fitting.result import Result
from glmlite.proportions.proportion import Proportion

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(model: Result | Proportion, kind: str | None = None, *, ax: Any = None, **options: Any) -> "Figure":
    """Draw a fitted model, or the result of `proportion`.

    Parameters
    ----------
    model : fitted model or Proportion
    kind : str, optional
        The default is the first that suits the model. Each is listed with its options.

        - ``"smooths"``: each smooth with its band and a rug, or its surface. ``terms=`` chooses among them.
        - ``"diagnostics"``: R's four residual panels, for a GLM. ``labels=3`` extreme rows are named.
        - ``"random_effects"``: a mixed model's caterpillar plot, with a panel for each column of each grouping.
          ``groups=`` and ``terms=`` choose among these, and ``exponentiate=True`` gives ratios.
        - ``"cv"``: a regularized model's held-out loss against the penalty.
        - ``"path"``: its coefficients against the penalty. ``terms=`` chooses among them, and ``standardized=True``
          shows each for a standard deviation of its column.
        - ``"effects"``: the prediction against each column. ``variable=`` and ``by=`` name columns, ``at=`` sets
          values as in `emmeans`, ``others=`` is ``"averaged"`` or ``"held"``, ``alternative=`` says whose attribute
          changes in a choice model, and ``points=False`` leaves out the data.
        - ``"coefficients"``: a forest plot. ``terms=`` names terms or coefficients, ``exponentiate=True`` gives
          ratios, and ``method=`` is as for ``conf_int``.
        - ``"ratio"``: an odds ratio or a rate ratio along the numbers of ``variable=``, against ``reference=``, which
          is the median by default. ``by=`` and ``at=`` set the columns with which it interacts.
        - ``"partial"``: partial residuals, with a panel for each of ``terms=``. ``points=False`` leaves only the lines.
        - ``"roc"`` and ``"calibration"``: as the functions of these names, with ``data=`` for new rows.
        - ``"accuracy"``: accuracy, sensitivity and specificity against the threshold, with ``data=`` for new rows.
        - ``"binned"``: mean residuals in ``bins=`` groups of the prediction, or of ``variable=``.
        - ``"quantile"``: `quantile_residuals` against normal quantiles and the fitted mean. It takes ``rng=`` and
          ``random=`` as they do.
        - ``"rootogram"``: how often each count occurs against how often it should, in at most ``bins=40`` bars.
        - ``"latent"``: the density of a binary model's utility, for typical rows or for those of ``data=``.
        - ``"posterior"``, ``"shrinkage"`` and ``"intervals"``: for proportions.
    ax : matplotlib Axes, or an array of them, optional
        Where to draw, with one for each panel. The default is a new pyplot figure.
    **options
        Those of the kind. A model's plots that show intervals also take ``level=0.95``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> figure = gl.plot(model, "effects", variable="lwt")
    >>> figure.axes[0].get_ylabel()
    'Probability of low'
    """
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise GlmliteError("gl.plot needs matplotlib, which is glmlite's plot extra: pip install matplotlib") from error
    from glmlite.plots.dispatch import draw

    return draw(model, kind, ax, options)
