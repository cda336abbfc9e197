"""Each kind of fitted model as plain data."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from glmlite.engine.layout import Layout
from glmlite.families import DistributionLink
from glmlite.fitting.fitted import Description
from glmlite.fitting.response import Response
from glmlite.fitting.result import Result
from glmlite.formula.binding import Roles
from glmlite.models.choice.result import ChoiceResult
from glmlite.models.choice.sets import Menu
from glmlite.models.glm.result import GLMResult
from glmlite.models.multinomial import MultinomialResult
from glmlite.models.ordinal.fit import OrdinalResult
from glmlite.report import TitledFrame
from glmlite.saving.families import family_from, family_to, link_from, link_to
from glmlite.saving.formulas import FormulaReader, FormulaWriter, Plain
from glmlite.solve.covariance import Covariance
from glmlite.solve.solution import Directions, Solution


def result_to(model: Result) -> Plain:
    """Everything that a model needs to summarise and predict."""
    formulas = FormulaWriter(model.observations.specimens if model.kept else {})
    covariance = model.covariance
    return {
        **_particulars(model, formulas),
        "description": _description_to(model.description, formulas),
        "expressions": formulas.expressions,
        "variables": formulas.variables,
        "solution": _solution_to(model.solution),
        "covariance": {"root": covariance.root, "scales": covariance.scales, "diagonal": covariance.diagonal},
        "figures": model.all_figures(),
        "path": None if model.path is None else [[name, column.tolist()] for name, column in model.path.items()],
    }


def _particulars(model: Result, formulas: FormulaWriter) -> Plain:
    match model:
        case GLMResult():
            return {
                "kind": "glm",
                "family": family_to(model.family),
                "response": formulas.variable(model.response.variable),
                "method": model.method,
                "has_intercept": model.has_intercept,
            }
        case MultinomialResult():
            return {"kind": "multinomial", "outcomes": model.labels, "reference": model.reference}
        case OrdinalResult():
            return {"kind": "ordinal", "outcomes": model.labels, "link": link_to(model.link)}
    assert isinstance(model, ChoiceResult)
    menu = model.menu
    return {
        "kind": "choice",
        "nests": list(menu.nests.items()),
        "chooser": menu.chooser,
        "alternative": formulas.variable(menu.alternative),
        "event": model.event,
    }


def result_from(saved: Plain, functions: Mapping[str, Any]) -> Result:
    """The inverse of `result_to`."""
    formulas = FormulaReader(saved["expressions"], saved["variables"], functions)
    covariance, path = saved["covariance"], saved["path"]
    shared: Plain = {
        "description": _description_from(saved["description"], formulas),
        "solution": _solution_from(saved["solution"]),
        "covariance": Covariance(covariance["root"], covariance["scales"], covariance["diagonal"]),
        "figures": saved["figures"],
        "kept": None,
        "path": None if path is None else _path_from(path),
    }
    match saved["kind"]:
        case "glm":
            family = family_from(saved["family"], functions)
            response = Response(formulas.variables[saved["response"]], family)
            return GLMResult(
                **shared, family=family, method=saved["method"], response=response, has_intercept=saved["has_intercept"]
            )
        case "multinomial":
            return MultinomialResult(**shared, labels=tuple(saved["outcomes"]), reference=saved["reference"])
        case "ordinal" if isinstance(link := link_from(saved["link"], functions), DistributionLink):
            return OrdinalResult(**shared, labels=tuple(saved["outcomes"]), link=link)
        case "choice":
            nests = {name: tuple(members) for name, members in saved["nests"]}
            menu = Menu(saved["chooser"], formulas.variables[saved["alternative"]], nests)
            return ChoiceResult(**shared, labels=menu.alternatives, menu=menu, event=saved["event"])
    raise LookupError(f"no model of the kind {saved['kind']!r}")


def _path_from(columns: list[Any]) -> pd.DataFrame:
    return TitledFrame.of(pd.DataFrame(dict(columns), pd.RangeIndex(1, len(columns[0][1]) + 1)), [], gap="")


def _description_to(description: Description, formulas: FormulaWriter) -> Plain:
    return {
        "formula": description.formula,
        "response": description.response,
        "parts": list(map(formulas.specification, description.parts)),
        "weights": formulas.expression(description.roles.weights),
        "freq_weights": formulas.expression(description.roles.freq_weights),
        "observations": description.observations,
        "rows_missing": description.rows_missing,
        "rows_separated": description.rows_separated,
        "robust": description.robust,
        "notices": description.notices,
        "matrix_names": description.matrix_names,
        "remarks": description.remarks,
    }


def _description_from(saved: Plain, formulas: FormulaReader) -> Description:
    return Description(
        saved["formula"],
        saved["response"],
        tuple(map(formulas.specification, saved["parts"])),
        Roles(formulas.expression(saved["weights"]), formulas.expression(saved["freq_weights"])),
        saved["observations"],
        saved["rows_missing"],
        saved["rows_separated"],
        saved["robust"],
        tuple(saved["notices"]),
        None if saved["matrix_names"] is None else tuple(saved["matrix_names"]),
        tuple(saved["remarks"]),
    )


def _solution_to(solution: Solution) -> Plain:
    def probe(own: Directions | None) -> Plain | None:
        return None if own is None else {"directions": own.vectors, "tolerances": own.tolerances}

    layout = solution.layout
    return {
        "centre": layout.centre,
        "anchors": layout.intercepts,
        "anchor_shifts": layout.intercept_shifts,
        "coefficients": solution.coefficients,
        "aliased": solution.aliased,
        "infinite": solution.infinite,
        "null": probe(solution.null_space),
        "limit": probe(solution.recession),
        "deviance": solution.deviance,
        "iterations": solution.iterations,
        "converged": solution.converged,
        "boundary": solution.boundary,
        "penalty": solution.penalty,
    }


def _solution_from(saved: Plain) -> Solution:
    def probe(own: Plain | None) -> Directions | None:
        return None if own is None else Directions(own["directions"], own["tolerances"])

    return Solution(
        Layout.of_coefficients(saved["centre"], saved["anchors"], saved["anchor_shifts"]),
        saved["coefficients"],
        saved["aliased"],
        saved["infinite"],
        probe(saved["null"]),
        probe(saved["limit"]),
        saved["deviance"],
        saved["iterations"],
        saved["converged"],
        saved["boundary"],
        saved["penalty"],
    )
