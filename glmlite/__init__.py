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
from glmlite.models.glm import fit, fit_matrix
from glmlite.models.glm_result import GLMResult
from glmlite.models.model_matrix import model_matrix
from glmlite.models.separation import Separation
from glmlite.report import HypothesisTest
from glmlite.solve.control import Control

if TYPE_CHECKING:
    from glmlite.inference.anova import anova
    from glmlite.inference.classification import calibration, confusion, hosmer_lemeshow
    from glmlite.inference.collinearity import vif
    from glmlite.inference.diagnostics import dfbetas, influence
    from glmlite.inference.elasticities import elasticities
    from glmlite.inference.hypotheses import delta_method, wald_test
    from glmlite.inference.latent import latent_utility
    from glmlite.inference.marginal_means import emmeans, pairwise
    from glmlite.inference.margins import avg_comparisons, avg_predictions, avg_slopes
    from glmlite.inference.proportional_odds import proportional_odds
    from glmlite.inference.roc import ROC, roc
    from glmlite.inference.selection import step, update
    from glmlite.inference.side_by_side import compare
    from glmlite.inference.simulation import simulate
    from glmlite.inference.single_terms import add1, drop1
    from glmlite.inference.tables import augment, glance, tidy
    from glmlite.models.choice import fit_choice
    from glmlite.models.choice_result import ChoiceResult
    from glmlite.models.multinomial import MultinomialResult, fit_multinomial
    from glmlite.models.ordinal import OrdinalResult, fit_ordinal
    from glmlite.models.proportion import Proportion, proportion
    from glmlite.models.saving import load
    from glmlite.plots import plot

# Imported on first use, so that a script or a worker that only fits does not wait for them.
_ON_FIRST_USE = {
    "inference.anova": ["anova"],
    "inference.classification": ["calibration", "confusion", "hosmer_lemeshow"],
    "inference.collinearity": ["vif"],
    "inference.diagnostics": ["dfbetas", "influence"],
    "inference.elasticities": ["elasticities"],
    "inference.hypotheses": ["delta_method", "wald_test"],
    "inference.latent": ["latent_utility"],
    "inference.marginal_means": ["emmeans", "pairwise"],
    "inference.margins": ["avg_comparisons", "avg_predictions", "avg_slopes"],
    "inference.proportional_odds": ["proportional_odds"],
    "inference.roc": ["ROC", "roc"],
    "inference.selection": ["step", "update"],
    "inference.side_by_side": ["compare"],
    "inference.simulation": ["simulate"],
    "inference.single_terms": ["add1", "drop1"],
    "inference.tables": ["augment", "glance", "tidy"],
    "models.choice": ["fit_choice"],
    "models.choice_result": ["ChoiceResult"],
    "models.multinomial": ["MultinomialResult", "fit_multinomial"],
    "models.ordinal": ["OrdinalResult", "fit_ordinal"],
    "models.proportion": ["Proportion", "proportion"],
    "models.saving": ["load"],
    "plots": ["plot"],
}

__version__ = "0.1.0"

__all__ = [
    "ROC",
    "Binomial",
    "CDFLink",
    "CLogLog",
    "Cauchit",
    "ChoiceResult",
    "Control",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "Family",
    "FormulaError",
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
    "MultinomialResult",
    "NegativeBinomial",
    "OrdinalResult",
    "PartitionError",
    "Poisson",
    "Power",
    "Probit",
    "Proportion",
    "Quasi",
    "QuasiBinomial",
    "QuasiPoisson",
    "Separation",
    "SeparationWarning",
    "Sqrt",
    "Tweedie",
    "add1",
    "anova",
    "augment",
    "avg_comparisons",
    "avg_predictions",
    "avg_slopes",
    "calibration",
    "compare",
    "confusion",
    "datasets",
    "delta_method",
    "dfbetas",
    "drop1",
    "elasticities",
    "emmeans",
    "fit",
    "fit_choice",
    "fit_matrix",
    "fit_multinomial",
    "fit_ordinal",
    "glance",
    "hosmer_lemeshow",
    "influence",
    "latent_utility",
    "load",
    "model_matrix",
    "pairwise",
    "plot",
    "proportion",
    "proportional_odds",
    "roc",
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
        raise AttributeError(f"module 'glmlite' has no attribute {name!r}")
