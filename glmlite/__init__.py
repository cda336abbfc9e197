"""R's ``glm`` for Python: R's formulas, names, numbers and report."""

from importlib import import_module
from typing import TYPE_CHECKING

from glmlite import datasets
from glmlite.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    FormulaError,
    GlmliteError,
    GlmliteWarning,
    LimitError,
    PartitionError,
    SeparationWarning,
)
from glmlite.families import (
    Binomial,
    Cauchit,
    CDFLink,
    CLogLog,
    Family,
    Gamma,
    Gaussian,
    Identity,
    Inverse,
    InverseGaussian,
    InverseSquared,
    Link,
    Log,
    Logit,
    LogLog,
    NegativeBinomial,
    Poisson,
    Power,
    Probit,
    Quasi,
    QuasiBinomial,
    QuasiPoisson,
    Sqrt,
    Tweedie,
)
from glmlite.fitting.description import Separation
from glmlite.fitting.model_matrix import model_matrix
from glmlite.fitting.result import Result
from glmlite.models.glm import GLMResult, fit, fit_matrix
from glmlite.refusals import way_for as _way_for
from glmlite.report import HypothesisTest
from glmlite.solve.newton import Control

if TYPE_CHECKING:
    from glmlite.effects.averages import avg_comparisons, avg_predictions, avg_slopes, elasticities
    from glmlite.effects.emmeans import emmeans, pairwise
    from glmlite.fitting.distributional.counts import CountResult
    from glmlite.fitting.distributional.precision import PrecisionResult
    from glmlite.fitting.response_distribution import ResponseDistribution
    from glmlite.fitting.survey import Survey
    from glmlite.inference.anova import anova
    from glmlite.inference.calibration import calibration, hosmer_lemeshow
    from glmlite.inference.classification import ROC, ROCTest, confusion, roc, roc_test
    from glmlite.inference.compare import compare
    from glmlite.inference.diagnostics import dfbetas, influence, vif
    from glmlite.inference.dispersion import DispersionTest, dispersion_test
    from glmlite.inference.dose import effective_dose
    from glmlite.inference.frequencies import frequencies, goodness_of_fit
    from glmlite.inference.glance import glance
    from glmlite.inference.latent import latent_utility
    from glmlite.inference.pooling import pool
    from glmlite.inference.proportional_odds import proportional_odds
    from glmlite.inference.quantile_residuals import quantile_residuals
    from glmlite.inference.resampling.bootstrap import Bootstrap, bootstrap
    from glmlite.inference.resampling.cross_validation import CrossValidation, cross_validate
    from glmlite.inference.simulation import simulate
    from glmlite.inference.single_terms import add1, drop1
    from glmlite.inference.stepwise import step, update
    from glmlite.inference.tables import augment, tidy
    from glmlite.inference.wald import delta_method, wald_test
    from glmlite.loading import load
    from glmlite.models.beta import fit_beta
    from glmlite.models.beta_binomial import fit_beta_binomial
    from glmlite.models.choice import ChoiceResult, MixedLogitResult, fit_choice
    from glmlite.models.conditional import ConditionalResult, fit_conditional
    from glmlite.models.gee import GEEResult, fit_gee
    from glmlite.models.hurdle import fit_hurdle
    from glmlite.models.mixed import MixedResult, fit_mixed
    from glmlite.models.multinomial import MultinomialResult, fit_multinomial
    from glmlite.models.ordinal import OrdinalResult, fit_ordinal
    from glmlite.models.regularized import RegularizedResult, fit_regularized
    from glmlite.models.smooth import SmoothResult, fit_smooth
    from glmlite.models.zero_inflated import fit_zero_inflated
    from glmlite.plots import plot
    from glmlite.proportions.proportion import Proportion, proportion

# Imported on first use, so that a script or a worker that only fits does not wait for them.
_ON_FIRST_USE = {
    "effects.averages": ["avg_comparisons", "avg_predictions", "avg_slopes", "elasticities"],
    "effects.emmeans": ["emmeans", "pairwise"],
    "fitting.distributional.counts": ["CountResult"],
    "fitting.distributional.precision": ["PrecisionResult"],
    "fitting.response_distribution": ["ResponseDistribution"],
    "fitting.survey": ["Survey"],
    "inference.anova": ["anova"],
    "inference.calibration": ["calibration", "hosmer_lemeshow"],
    "inference.classification": ["ROC", "ROCTest", "confusion", "roc", "roc_test"],
    "inference.compare": ["compare"],
    "inference.diagnostics": ["dfbetas", "influence", "vif"],
    "inference.dispersion": ["DispersionTest", "dispersion_test"],
    "inference.dose": ["effective_dose"],
    "inference.frequencies": ["frequencies", "goodness_of_fit"],
    "inference.glance": ["glance"],
    "inference.latent": ["latent_utility"],
    "inference.pooling": ["pool"],
    "inference.proportional_odds": ["proportional_odds"],
    "inference.quantile_residuals": ["quantile_residuals"],
    "inference.resampling.bootstrap": ["Bootstrap", "bootstrap"],
    "inference.resampling.cross_validation": ["CrossValidation", "cross_validate"],
    "inference.simulation": ["simulate"],
    "inference.single_terms": ["add1", "drop1"],
    "inference.stepwise": ["step", "update"],
    "inference.tables": ["augment", "tidy"],
    "inference.wald": ["delta_method", "wald_test"],
    "loading": ["load"],
    "models.beta": ["fit_beta"],
    "models.beta_binomial": ["fit_beta_binomial"],
    "models.choice": ["ChoiceResult", "MixedLogitResult", "fit_choice"],
    "models.conditional": ["ConditionalResult", "fit_conditional"],
    "models.gee": ["GEEResult", "fit_gee"],
    "models.hurdle": ["fit_hurdle"],
    "models.mixed": ["MixedResult", "fit_mixed"],
    "models.multinomial": ["MultinomialResult", "fit_multinomial"],
    "models.ordinal": ["OrdinalResult", "fit_ordinal"],
    "models.regularized": ["RegularizedResult", "fit_regularized"],
    "models.smooth": ["SmoothResult", "fit_smooth"],
    "models.zero_inflated": ["fit_zero_inflated"],
    "plots": ["plot"],
    "proportions.proportion": ["Proportion", "proportion"],
}

__version__ = "0.1.0"

__all__ = [
    "ROC",
    "Binomial",
    "Bootstrap",
    "CDFLink",
    "CLogLog",
    "Cauchit",
    "ChoiceResult",
    "ConditionalResult",
    "Control",
    "ConvergenceWarning",
    "CountResult",
    "CrossValidation",
    "DataError",
    "DataWarning",
    "DispersionTest",
    "Family",
    "FormulaError",
    "GEEResult",
    "GLMResult",
    "Gamma",
    "Gaussian",
    "GlmliteError",
    "GlmliteWarning",
    "HypothesisTest",
    "Identity",
    "Inverse",
    "InverseGaussian",
    "InverseSquared",
    "LimitError",
    "Link",
    "Log",
    "LogLog",
    "Logit",
    "MixedLogitResult",
    "MixedResult",
    "MultinomialResult",
    "NegativeBinomial",
    "OrdinalResult",
    "PartitionError",
    "Poisson",
    "Power",
    "PrecisionResult",
    "Probit",
    "Proportion",
    "Quasi",
    "QuasiBinomial",
    "QuasiPoisson",
    "ROCTest",
    "RegularizedResult",
    "ResponseDistribution",
    "Result",
    "Separation",
    "SeparationWarning",
    "SmoothResult",
    "Sqrt",
    "Survey",
    "Tweedie",
    "add1",
    "anova",
    "augment",
    "avg_comparisons",
    "avg_predictions",
    "avg_slopes",
    "bootstrap",
    "calibration",
    "compare",
    "confusion",
    "cross_validate",
    "datasets",
    "delta_method",
    "dfbetas",
    "dispersion_test",
    "drop1",
    "effective_dose",
    "elasticities",
    "emmeans",
    "fit",
    "fit_beta",
    "fit_beta_binomial",
    "fit_choice",
    "fit_conditional",
    "fit_gee",
    "fit_hurdle",
    "fit_matrix",
    "fit_mixed",
    "fit_multinomial",
    "fit_ordinal",
    "fit_regularized",
    "fit_smooth",
    "fit_zero_inflated",
    "frequencies",
    "glance",
    "goodness_of_fit",
    "hosmer_lemeshow",
    "influence",
    "latent_utility",
    "load",
    "model_matrix",
    "pairwise",
    "plot",
    "pool",
    "proportion",
    "proportional_odds",
    "quantile_residuals",
    "roc",
    "roc_test",
    "simulate",
    "step",
    "tidy",
    "update",
    "vif",
    "wald_test",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _ON_FIRST_USE.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"glmlite.{module}"), name))
        members = {member: f"model.{member}" for member in dir(GLMResult) if not member.startswith("_")}
        raise AttributeError(f"module 'glmlite' has no attribute {name!r}.{_way_for(name, __all__, members)}")
