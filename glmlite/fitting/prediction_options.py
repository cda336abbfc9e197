"""The options of `predict`. Each gives the same estimates another specification, so no kind has to know of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmlite.data.dask import is_dask_frame, source_of
from glmlite.data.table import Source, Table
from glmlite.data.values import Value, numbers
from glmlite.errors import DataError, GlmliteError, listing
from glmlite.families import CLogLog, Log
from glmlite.fitting.fitted import F, Fitted
from glmlite.fitting.frames.new_data import frame_with, is_exposure, new_table
from glmlite.fitting.terms import with_parts
from glmlite.formula.binding import Binding, caller_names
from glmlite.formula.expression import Apply, Constant, columns_of
from glmlite.formula.python.expressions import skipping_unseen
from glmlite.formula.roles import log_of, names_in_arguments
from glmlite.formula.sample import Sample
from glmlite.formula.specification import Variable
from glmlite.formula.unseen import admitting_unseen


def with_unseen(fitted: F, *, as_zero: bool) -> F:
    """The model in which a level that the fit never saw has zeros for its columns, or else is missing."""
    if design := fitted.description.design:
        if as_zero:
            raise GlmliteError(
                f"unseen='zero' needs a formula in R's syntax, as {design.engine} codes the factors itself. Refit "
                "without engine=, or use unseen='nan'."
            )
        return with_parts(fitted, skipping_unseen(fitted.specification))
    return with_parts(fitted, *(admitting_unseen(part, as_zero=as_zero) for part in fitted.description.parts))


def with_neutral_unseen(fitted: F) -> F:
    """The model in which an unseen level has no effect where that is its own guess, and otherwise is missing."""
    if not (zeros := fitted.neutral_factors):
        return with_unseen(fitted, as_zero=False)
    return with_parts(fitted, admitting_unseen(fitted.specification, as_zero=False, zeros=zeros))


def with_offsets(fitted: F, data: Any, offset: Any, exposure: Any) -> tuple[F, Any]:
    """The model with another offset or exposure, and the data with any array that was given for these."""
    _require_room_for(fitted, offset, exposure)
    source = _source(fitted, data, [offset, exposure])
    binding = Binding(Sample(source), caller_names())
    given = {"offset": offset, "exposure": exposure}
    if data is None and fitted.holds_rows:
        given = {role: fitted.frame.in_memory("predict").for_all_rows(value) for role, value in given.items()}
    new = [_bound(binding, value, role) for role, value in given.items() if value is not None]
    first, *others = fitted.description.parts
    offsets = (*_staying(first.offsets, offset is not None, exposure is not None), *new)
    changed = with_parts(fitted, replace(first, offsets=offsets), *others)
    if data is not None:
        return changed, source if isinstance(source, Table) else data
    builder = replace(fitted.frame.preparation.builder, specification=changed.specification)
    return replace(changed, kept=replace(fitted.training, frame=frame_with(fitted.frame, builder, source))), None


def _require_room_for(fitted: Fitted, offset: Any, exposure: Any) -> None:
    if exposure is not None and not isinstance(fitted.offset_link, Log | CLogLog):
        raise GlmliteError(
            "exposure= multiplies a rate, so it needs a model with the log link, or cloglog for a hazard. To add to "
            "the linear predictor, use offset=."
        )
    if offset is not None and not (fitted.offset_link or fitted.specification.offsets):
        raise GlmliteError("offset= needs a model of one mean, or one that was fitted with an offset. Leave it out.")


def _source(fitted: Fitted, data: Any, arguments: list[Any]) -> Source:
    """The rows to predict, to which arrays can be added. The `arguments` may name more columns."""
    if data is None:
        return fitted.frame.source.extended()
    names = fitted.description.matrix_names
    if names is None and is_dask_frame(data):
        return source_of(data)
    columns = [*columns_of(*fitted.specification.inputs), *names_in_arguments(arguments)]
    return new_table(data, names, columns).extended()


class _InEveryRow(Constant):
    def evaluate(self, table: Table) -> Value:
        return np.repeat(numbers(self.value, self.label), len(table))


class _NotNegative(Apply):
    """The log of an exposure. A negative one is most likely a log already, and is refused as the fit refuses it."""

    def value_from(self, values: list[Value], table: Table) -> Value:
        if (numbers(values[0], "exposure") < 0).any():
            raise DataError("exposure= is negative in some rows. It is a time or a size: pass a log as offset=.")
        return super().value_from(values, table)


def _bound(binding: Binding, given: Any, role: str) -> Variable:
    """An offset or an exposure as what it adds to η."""
    given = given.item() if isinstance(given, np.ndarray) and not given.ndim else given
    is_number = isinstance(given, int | float | np.number) and not isinstance(given, bool)
    if is_number and not (0 if role == "exposure" else -np.inf) < given < np.inf:
        raise DataError(f"{role}={given} must be a finite number{' above 0' * (role == 'exposure')}.")
    expression = _InEveryRow(role, np.array([float(given)])) if is_number else binding.argument(given, role)
    if role == "exposure":
        expression = _NotNegative(**vars(log_of(expression)))
    return Variable(expression.label, expression, in_formula=False)


def _staying(offsets: tuple[Variable, ...], has_offset: bool, has_exposure: bool) -> list[Variable]:
    """Those of the fit's offsets that the options do not replace.

    Each option replaces the fit's argument of its name. Failing that, offset= replaces the formula's offsets, and
    exposure= the one offset that is left. Where the new one may or may not hold an old one, nothing is guessed.
    """
    exposures = [each for each in offsets if is_exposure(each)]
    argument = [each for each in offsets if not each.in_formula and each not in exposures]
    in_formula = [each for each in offsets if each.in_formula]
    replaced = [*((argument or in_formula) if has_offset else ()), *(exposures if has_exposure else ())]
    left = [each for each in offsets if each not in replaced]
    if exposures and not replaced:
        raise GlmliteError(
            "The fit has an exposure and no offset, so offset= could replace it or add to it. Pass exposure= too: "
            "exposure=1 leaves it out."
        )
    if exposures or not has_exposure:
        return left
    if len(left) > 1:
        raise GlmliteError(
            f"The fit has the offsets {listing([each.label for each in left], quote=False)}, and exposure= could "
            "stand for any of them. Set their columns in the data, or fit with exposure=."
        )
    return []
