"""Reports as plain data, shown as R's text and as HTML, and exported."""

from glmlite.report.exports import Exported
from glmlite.report.format import format_numbers, format_p_value
from glmlite.report.frames import NamedFrame, NamedSeries, TitledFrame
from glmlite.report.printout import CoefficientTable, deviance_footer, glm_footer, theta_footer
from glmlite.report.sections import Section
from glmlite.report.summary import Displayed, Facts, FramePart, HypothesisTest, Part, Summary

__all__ = [
    "CoefficientTable",
    "Displayed",
    "Exported",
    "Facts",
    "FramePart",
    "HypothesisTest",
    "NamedFrame",
    "NamedSeries",
    "Part",
    "Section",
    "Summary",
    "TitledFrame",
    "deviance_footer",
    "format_numbers",
    "format_p_value",
    "glm_footer",
    "theta_footer",
]
