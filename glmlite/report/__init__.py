"""Reports as plain data, shown as R's text and as HTML."""

from glmlite.report.format import format_numbers, format_p_value
from glmlite.report.frames import NamedFrame, TitledFrame
from glmlite.report.printout import CoefficientTable, deviance_footer, glm_footer, theta_footer
from glmlite.report.summary import Displayed, Facts, HypothesisTest, Summary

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
