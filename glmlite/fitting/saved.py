"""Any fitted model as plain data. A kind adds only its own fields."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import scipy

from glmlite.engine.layout import Layout
from glmlite.errors import GlmliteError
from glmlite.fitting.description import Description
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.robust import covariance_type_from
from glmlite.formula.roles import Roles
from glmlite.report import TitledFrame
from glmlite.saving.files import write_document
from glmlite.saving.formulas import Plain, Reader, Writer
from glmlite.solve.covariance import Covariance
from glmlite.solve.solution import Directions, Solution


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    """Write a model to a file."""
    if design := fitted.description.design:
        raise GlmliteError(
            f"save cannot write a formula for engine={design.engine!r}, which is Python code, and a saved file holds "
            "none. Write the formula in R's syntax, or pickle the model."
        )
    write_document(_fitted_to(fitted), path)


def _fitted_to(fitted: Fitted) -> Plain:
    """Everything that a model needs to summarise and predict."""
    formulas = Writer(fitted.frame.specimens if fitted.kept else {})
    return {
        "kind": fitted.kind,
        **fitted.to_plain(formulas),
        "description": _description_to(fitted.description, formulas),
        "expressions": formulas.expressions,
        "variables": formulas.variables,
        "solution": _solution_to(fitted.solution),
        "covariance": _covariance_to(fitted.shareable_covariance),
        "figures": fitted.all_figures(),
        "path": None if fitted.path is None else [[name, column.tolist()] for name, column in fitted.path.items()],
    }


def fitted_from(saved: Plain, kinds: Mapping[str, type[Fitted]], functions: Mapping[str, Any]) -> Fitted:
    """The inverse of `_fitted_to`."""
    formulas = Reader(saved["expressions"], saved["variables"], functions)
    if (kind := kinds.get(saved["kind"])) is None:
        raise GlmliteError(
            f"The model is of the kind {saved['kind']!r}, which this glmlite does not have. Upgrade glmlite, or import "
            "the module that defines the kind."
        )
    path = saved["path"]
    return kind(
        _description_from(saved["description"], formulas),
        _solution_from(saved["solution"]),
        _covariance_from(saved["covariance"]),
        saved["figures"],
        kept=None,
        path=None if path is None else _path_from(path),
        **kind.fields_from(saved, formulas),
    )


def _covariance_to(covariance: Covariance) -> Plain:
    plain: Plain = {"root": covariance.root, "scales": covariance.scales, "diagonal": covariance.diagonal}
    if (rows := covariance.sparse) is not None:
        own = {"entries": rows.data, "columns": rows.indices, "starts": rows.indptr}
        plain["sparse"] = {**own, "scales": covariance.sparse_scales}
    return plain


def _covariance_from(saved: Plain) -> Covariance:
    dense = Covariance(saved["root"], saved["scales"], saved["diagonal"])
    if (own := saved.get("sparse")) is None:
        return dense
    shape = (len(own["scales"]), len(dense.diagonal))
    rows = scipy.sparse.csr_array((own["entries"], own["columns"], own["starts"]), shape)
    rows.check_format()
    return replace(dense, sparse=rows, sparse_scales=own["scales"])


def _path_from(columns: list[Any]) -> TitledFrame:
    return TitledFrame.of(pd.DataFrame(dict(columns), pd.RangeIndex(1, len(columns[0][1]) + 1)), [], gap="")


def _description_to(description: Description, formulas: Writer) -> Plain:
    return {
        "formula": description.formula,
        "response": description.response,
        "parts": list(map(formulas.specification, description.parts)),
        "weights": formulas.expression(description.roles.weights),
        "freq_weights": formulas.expression(description.roles.freq_weights),
        "observations": description.observations,
        "rows_missing": description.rows_missing,
        "rows_separated": description.rows_separated,
        **description.covariance_type.to_plain(),
        "notices": description.notices,
        "matrix_names": description.matrix_names,
        "remarks": description.remarks,
    }


def _description_from(saved: Plain, formulas: Reader) -> Description:
    return Description(
        saved["formula"],
        saved["response"],
        tuple(map(formulas.specification, saved["parts"])),
        Roles(formulas.expression(saved["weights"]), formulas.expression(saved["freq_weights"])),
        saved["observations"],
        saved["rows_missing"],
        saved["rows_separated"],
        covariance_type_from(saved["robust"], saved.get("design_df")),
        tuple(saved["notices"]),
        None if saved["matrix_names"] is None else tuple(saved["matrix_names"]),
        tuple(saved["remarks"]),
    )


def _solution_to(solution: Solution) -> Plain:
    def directions(own: Directions | None) -> Plain | None:
        return None if own is None else {"directions": own.vectors, "tolerances": own.tolerances}

    layout = solution.layout
    return {
        "centre": layout.centre,
        "anchors": layout.intercepts,
        "anchor_shifts": layout.intercept_shifts,
        "coefficients": solution.coefficients,
        "aliased": solution.aliased,
        "infinite": solution.infinite,
        "null": directions(solution.null_space),
        "limit": directions(solution.recession),
        "deviance": solution.deviance,
        "iterations": solution.iterations,
        "converged": solution.converged,
        "boundary": solution.boundary,
        "penalty": solution.penalty,
        **({"random_effects": solution.random_effects} if solution.random_effects else {}),
        **({"shrinkage": solution.shrinkage} if solution.shrinkage else {}),
        **({} if solution.undetermined is None else {"undetermined": solution.undetermined}),
    }


def _solution_from(saved: Plain) -> Solution:
    def directions(own: Plain | None) -> Directions | None:
        return None if own is None else Directions(own["directions"], own["tolerances"])

    return Solution(
        Layout.of_coefficients(saved["centre"], saved["anchors"], saved["anchor_shifts"]),
        saved["coefficients"],
        saved["aliased"],
        saved["infinite"],
        directions(saved["null"]),
        directions(saved["limit"]),
        saved["deviance"],
        saved["iterations"],
        saved["converged"],
        saved["boundary"],
        saved["penalty"],
        undetermined=saved.get("undetermined"),
        random_effects=tuple(saved.get("random_effects", ())),
        shrinkage=saved.get("shrinkage", 0),
    )
