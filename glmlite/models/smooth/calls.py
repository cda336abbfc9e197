"""Fitting a model with smooth terms to a formula."""

from collections.abc import Mapping
from typing import Any

from glmlite.families import Family, Link, as_family
from glmlite.models.smooth.model import SmoothModel, given_knots
from glmlite.models.smooth.result import SmoothResult
from glmlite.refusals import knows_habits
from glmlite.solve.newton import Control


@knows_habits
def fit_smooth(
    formula: str,
    data: Any = None,
    family: str | Family | type[Family] = "gaussian",
    *,
    link: str | Link | None = None,
    method: str = "REML",
    knots: Mapping[str, Any] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> SmoothResult:
    """Fit a generalised additive model, as ``mgcv::gam(method = "REML")`` does.

    Parameters
    ----------
    formula : str
        Any terms of `fit`, and smooths: ``s(x)``, ``s(x, z)``, ``te(x, z)`` and ``ti(x, z)``. These take ``k``, ``by``,
        ``fx``, and ``bs`` of ``"tp"``, ``"cr"``, ``"cc"`` or ``"re"``.
    data, family, link
        As for `fit`. ``"negative.binomial"`` is mgcv's ``nb()``, and ``gl.Tweedie(power=None)`` its ``tw()``.
    method : {"REML"}, default "REML"
        What chooses the smoothness. mgcv's own default, ``"GCV.Cp"``, is refused.
    knots : dict, optional
        Knots for a variable, by its name in the formula. For a cyclic smooth, the two ends of its period will do.
    weights, freq_weights, offset, exposure, subset, contrasts, missing, cov_type, cluster, control
        As for `fit`.

    Returns
    -------
    SmoothResult

    Examples
    --------
    >>> model = gl.fit_smooth("low ~ s(lwt) + s(age) + smoke", gl.datasets.birthwt(), "binomial")
    >>> model.smooths["edf"].round(2).to_dict()
    {'s(lwt)': 1.0, 's(age)': 2.05}
    """
    model = SmoothModel(as_family(family, link), link is not None, method, given_knots(knots))
    given = {"weights": weights, "freq_weights": freq_weights, "offset": offset, "exposure": exposure, "subset": subset}
    result: SmoothResult = model.fit_data(
        formula,
        data,
        contrasts=contrasts,
        missing=missing,
        cov_type=cov_type,
        cluster=cluster,
        control=control,
        **given,
    )
    return result
