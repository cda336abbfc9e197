"""Which plots suit which results, and the options that each takes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from inspect import signature
from typing import Any

from matplotlib.figure import Figure

from glmlite.engine.threads import computing
from glmlite.errors import GlmliteError, listing, require_level, suggestion, type_name
from glmlite.families import latent_error
from glmlite.fitting.capabilities import HasFamily, HasLeverage, HasPenaltyPath, IsBinary
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.fitting.smooths import HasSmooths
from glmlite.fitting.terms import HasTerms
from glmlite.plots.binary import accuracy, latent, roc
from glmlite.plots.calibration import calibration
from glmlite.plots.canvas import Canvas
from glmlite.plots.coefficients import coefficients
from glmlite.plots.distribution import quantile, rootogram
from glmlite.plots.effect_data import term_columns
from glmlite.plots.effects import effects
from glmlite.plots.partial_residuals import partial
from glmlite.plots.penalties import cv, path
from glmlite.plots.proportions import MOST_DENSITIES, intervals, posterior, shrinkage
from glmlite.plots.random_effects import random_effects
from glmlite.plots.ratios import ratio
from glmlite.plots.residuals import binned, diagnostics
from glmlite.plots.smooths import smooths
from glmlite.proportions.proportion import Proportion, counts_of
from glmlite.refusals import require_arguments

# With the capability that each needs, in the order in which they are the default.
OF_MODELS: dict[Callable[..., None], Any] = {
    smooths: HasSmooths,
    diagnostics: HasLeverage,
    random_effects: HasRandomEffects,
    cv: HasPenaltyPath,
    path: HasPenaltyPath,
    effects: Fitted,
    coefficients: Fitted,
    roc: IsBinary,
    accuracy: IsBinary,
    calibration: HasFamily,
    binned: HasFamily,
    latent: IsBinary,
    partial: HasFamily,
    ratio: HasTerms,
    quantile: HasDistribution,
    rootogram: HasDistribution,
}
_OF_PROPORTIONS: tuple[Callable[..., None], ...] = (posterior, shrinkage, intervals)


def draw(subject: object, kind: str | None, ax: Any, options: dict[str, Any]) -> Figure:
    """Check a request for a plot, and carry it out."""
    setting: AbstractContextManager[None]
    if isinstance(subject, Proportion):
        obstacles = {each: _why_not_for_proportion(subject, each) for each in _OF_PROPORTIONS}
        setting = computing("Plotting")
    elif isinstance(subject, Result):
        subject = state_of(subject, "plot", Fitted)
        obstacles = {each: _why_not_for_model(subject, each, options.get("data") is not None) for each in OF_MODELS}
        setting = subject.computing("Plotting")
    else:
        raise GlmliteError(f"plot needs a fitted model or the result of gl.proportion, not {type_name(subject)}.")
    drawer = _chosen(kind, obstacles)
    known = list(signature(drawer).parameters)[2:]
    require_arguments(f"kind={drawer.__name__!r}", options, ["ax", *known])
    if "level" in options:
        require_level(options["level"])
    canvas = Canvas(ax)
    with setting:
        drawer(subject, canvas, **options)
    return canvas.finished()


def _chosen(kind: str | None, obstacles: dict[Callable[..., None], str | None]) -> Callable[..., None]:
    by_name = {each.__name__: each for each in obstacles}
    suitable = [each.__name__ for each, obstacle in obstacles.items() if not obstacle]
    name = suitable[0] if kind is None else str(kind)
    if name not in suitable:
        obstacle = f"{obstacles[by_name[name]]}." if name in by_name else f"is not known.{suggestion(name, by_name)}"
        raise GlmliteError(f"kind={kind!r} {obstacle} The kinds that suit this result are {listing(suitable, 14)}.")
    return by_name[name]


def _why_not_for_model(fitted: Fitted, drawer: Callable[..., None], has_data: bool) -> str | None:
    """Why a plot cannot be drawn, if it cannot."""
    takes_data = drawer in (roc, accuracy, calibration, latent)
    if OF_MODELS[drawer].needs_likelihood and not fitted.has_likelihood:
        return "needs a likelihood, which GEE and surveys have not"
    if not has(fitted, OF_MODELS[drawer]):
        has_other = drawer is diagnostics and has(fitted, HasDistribution)
        return f"needs {OF_MODELS[drawer].needed}" + "; for this one's residuals, use kind='quantile'" * has_other
    if drawer in (roc, accuracy, calibration, binned) and fitted.has_design:
        return "needs a simple sample, and cannot allow for a survey's design"
    if drawer is effects and not fitted.has_baseline:
        return "needs each row's own probability, and the sets' baselines are not estimated"
    if drawer is cv and has(fitted, HasPenaltyPath) and not fitted.losses:
        return "needs a penalty that cross-validation chose, as with penalty='1se'"
    if drawer is smooths and not fitted.specification.smooths:
        return "needs a model with a smooth term, such as s(x)"
    if drawer in (smooths, coefficients, random_effects, cv, path):
        return None
    if has(fitted, HasRandomEffects) and (drawer is binned or (drawer is calibration and not has_data)):
        return (
            f"needs {'a model without random effects' if drawer is binned else 'new rows, as data='}: on a mixed "
            "model's own rows, the shrinkage of the groups' effects makes a right model look wrong"
        )
    if drawer is latent and has(fitted, IsBinary) and latent_error(fitted.link) is None:
        return "needs a link that is a distribution's quantile function"
    if drawer is ratio and "ratio" not in fitted.ratio_name.lower():
        return "needs a link under which effects are ratios, such as the logit or the log"
    if not (fitted.holds_rows or (takes_data and has_data)):
        origin = "a model fitted to a Dask frame" if fitted.kept else "a loaded model"
        advice = "; pass some as data=" if takes_data else ""
        return f"needs rows in memory, which {origin} does not have{advice}"
    if drawer is partial and not fitted.specification.terms:
        return "needs a model with a term"
    if drawer in (effects, ratio) and (fitted.description.matrix_names is not None or not term_columns(fitted)):
        return "needs a formula that uses a column of the data"
    return None


def _why_not_for_proportion(rates: Proportion, drawer: Callable[..., None]) -> str | None:
    if drawer is not intervals and rates.prior is None:
        return "needs a prior, such as prior='jeffreys'"
    if drawer is posterior and len(counts_of(rates).trials) > MOST_DENSITIES:
        return f"shows at most {MOST_DENSITIES} items; for some of many, use gl.proportion(k, n, prior=result.prior)"
    return None
