"""Reports as plain data, shown as R's text and as HTML."""

from glmlite.report.coefficients import CoefficientTable
from glmlite.report.facts import Displayed, Facts
from glmlite.report.footers import deviance_footer, glm_footer, theta_footer
from glmlite.report.hypothesis import HypothesisTest
from glmlite.report.named_frame import NamedFrame
from glmlite.report.number_format import format_numbers, format_p_value
from glmlite.report.summary import Summary
from glmlite.report.titled_frame import TitledFrame

__all__ = [
    "CoefficientTable",
    "Displayed",
    "Facts",
    "HypothesisTest",
    "NamedFrame",
    "Summary",
    "TitledFrame",
    "deviance_footer",
    "format_numbers",
    "format_p_value",
    "glm_footer",
    "theta_footer",
]
