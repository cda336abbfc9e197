"""From a formula and its data to a specification."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from glmlite.arrays import Ints
from glmlite.data.levels import Levels
from glmlite.data.misread_layout import saved_index, shifted_columns, total_row
from glmlite.data.misread_text import is_plain_number, label_notices, refuse_misread
from glmlite.data.table import Source, Table
from glmlite.data.values import LOGICAL_LEVELS, numbers
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, FormulaError, LimitError, listing, plural, require_choice, suggestion
from glmlite.formula.binding import Binding, Roles
from glmlite.formula.complete_cases import ColumnScan, Scan, Selection
from glmlite.formula.contrasts import Coding, coding_for, default_contrast
from glmlite.formula.expression import Column, Expression, columns_of
from glmlite.formula.given_matrix import given_names
from glmlite.formula.parser import nesting, parse_expression, parse_formula
from glmlite.formula.sample import Sample
from glmlite.formula.specification import INTERCEPT, Specification, Term, Variable
from glmlite.formula.terms import Terms, expand, full_codings
from glmlite.limits import MOST_COLUMNS


@dataclass(frozen=True, eq=False)
class Options:
    """How to read a formula. `known` holds expressions that an earlier fit on the same data learned."""

    contrasts: Mapping[str, Any] = field(default_factory=dict)
    missing: str = "drop"
    known: Mapping[str, Expression] = field(default_factory=dict)
    intercept_name: str = INTERCEPT


@dataclass(frozen=True, eq=False)
class Schema:
    """A formula, learned on its data. `rows` are the positions of those used, for data in memory; None for all."""

    formula: str
    specification: Specification
    response: Variable | None
    response_levels: Levels | None
    roles: Roles
    options: Options
    selection: Selection
    rows: Ints | None
    count: int
    dropped: int
    notices: tuple[str, ...]


def learn(formula: str, binding: Binding, roles: Roles, options: Options, *, with_intercept: bool = False) -> Schema:
    """Learn a formula: evaluate on all rows, take the subset, drop incomplete rows, then unused levels."""
    with nesting():
        terms = expand(formula, *parse_formula(formula), list(binding.sample.source.head.keys))
        if with_intercept:
            terms = replace(terms, intercept=True)
        schema = learn_terms(formula, terms, binding, roles, options)
    refuse_stray_contrasts(options, schema.specification.variables)
    return schema


def learn_terms(formula: str, terms: Terms, binding: Binding, roles: Roles, options: Options) -> Schema:
    """As `learn`, for terms that are already expanded."""
    require_choice("missing", options.missing, ["drop", "raise"])
    source = binding.sample.source
    _require_size(source, terms)
    expressions = [options.known.get(node.text) or binding.variable(node, formula) for node in terms.variables]
    predictors = {position for term in terms.terms for position in term}
    modelled = _modelled(terms, predictors)
    labels = {expressions[position]: label for position, label in modelled.items()}
    labels |= {
        role: role.label for role in (roles.weights, roles.freq_weights, roles.offset) if role and role not in labels
    }

    required = tuple(dict.fromkeys([*expressions, *labels, *roles.clusters, *roles.keys, *roles.required]))
    selection = Selection(required, roles.subset, roles.freq_weights)
    scan, rows = _scan(source, selection, labels)
    scans = dict(zip(required, scan.scans, strict=True))
    notices = [*terms.notices, *binding.sample.notices, *_check_rows(scan, scans, labels, options.missing)]

    contrasts = binding.contrasts | _by_label(options.contrasts)
    variables = {}
    for position, label in modelled.items():
        expression = expressions[position]
        own = scans[expression]
        if own.levels is None:
            variables[position] = _numeric_variable(label, expression, own, scan.complete)
        else:
            levels = _checked_levels(label, expression, own.levels, notices)
            coding = None
            if position in predictors:
                coding = _coding(label, levels, own.levels.ordered, contrasts.get(label))
            variables[position] = Variable(label, expression, levels, coding)
    offsets = _offsets(terms, variables, roles, binding.sample)
    specification = Specification(_coded_terms(terms, variables), terms.intercept, offsets, options.intercept_name)
    _require_few_columns(specification)

    notices += saved_index(source.head, terms.from_dot)
    if isinstance(source, Table):
        notices += total_row(source, columns_of(*labels), rows) + shifted_columns(source)
    known = {node.text: expression for node, expression in zip(terms.variables, expressions, strict=True)}
    response = variables[0] if terms.response else None
    return Schema(
        formula,
        specification,
        response,
        response_levels=scans[response.expression].levels if response else None,
        roles=roles,
        options=replace(options, contrasts=contrasts, known={**options.known, **known}),
        selection=selection,
        rows=rows,
        count=scan.complete,
        dropped=scan.dropped,
        notices=tuple(notices),
    )


def _require_size(source: Source, terms: Terms) -> None:
    """Refuse too few rows or too many terms, before any work is spent on them."""
    if isinstance(source, Table) and not len(source):
        raise DataError("The data has no rows. Check the filter or the file that made it.")
    if (count := len(terms.terms)) > 2000:
        require_memory(6 * count**2, f"A design of at least {count:,} columns", "Use fewer terms.")


def _modelled(terms: Terms, predictors: set[int]) -> dict[int, str]:
    """The label of each variable, by its position, but for those that the formula only removes."""
    return {
        position: node.text
        for position, node in enumerate(terms.variables)
        if position in predictors or node is terms.response or node in terms.offsets
    }


def _scan(source: Source, selection: Selection, labels: dict[Expression, str]) -> tuple[Scan, Ints | None]:
    if isinstance(source, Table):
        return selection.scan(source, labels)
    return source.reduce(lambda table: selection.scan(table, labels)[0], columns_of(*selection.expressions)), None


def _check_rows(
    scan: Scan, scans: dict[Expression, ColumnScan], labels: dict[Expression, str], missing: str
) -> list[str]:
    """Refuse data with no rows left, and note rows that the formula itself made missing."""
    if not scan.in_subset:
        raise DataError("No rows are left: the data is empty, or subset or freq_weights leaves every row out.")
    if scan.complete == scan.in_subset:
        return []
    gaps = sorted(
        ((labels.get(expression, expression.label), own) for expression, own in scans.items() if own.missing),
        key=lambda gap: -gap[1].missing,
    )
    counts = listing((f"{label} in {plural(own.missing, 'row')}" for label, own in gaps), quote=False)
    if not scan.complete:
        raise DataError(
            f"All {scan.in_subset:,} rows have a missing value: {counts}. Leave out or fill in the emptiest variables."
        )
    if missing == "raise":
        raise DataError(f"Values are missing: {counts}. Fill them in, or pass missing='drop' to leave those rows out.")
    return [
        f"{label} is undefined in {plural(own.made_missing, 'row')} where the data is not missing. "
        "Those rows are left out."
        for label, own in gaps
        if own.made_missing
    ]


def _numeric_variable(label: str, expression: Expression, own: ColumnScan, rows: int) -> Variable:
    assert own.sums is not None and own.suffixes
    names = given_names(expression)
    centre = tuple([total / rows for total in own.sums.tolist()])
    return Variable(label, expression, suffixes=names or own.suffixes.value, centre=centre, prefixed=not names)


def _checked_levels(label: str, expression: Expression, found: Levels, notices: list[str]) -> tuple[str, ...]:
    """A factor's levels in order. Misread numbers and dates are refused, and doubtful labels go in `notices`."""
    if found.kind == "text" and isinstance(expression, Column):
        if found.left_out and all(map(is_plain_number, found.declared)):
            refuse_misread(label, found.left_out + found.declared)
        refuse_misread(label, found.declared)
    levels = LOGICAL_LEVELS if found.kind == "logical" else found.occurring()
    if found.kind in ("text", "given"):
        notices += label_notices(label, levels)
    return levels


def _coding(label: str, levels: tuple[str, ...], ordered: bool, request: Any) -> Coding:
    if len(levels) < 2:
        raise DataError(
            f"{label} has only the level {listing(levels)} in the rows that are used, "
            "so it has no effect to estimate. Leave it out."
        )
    return coding_for(default_contrast(ordered) if request is None else request, label, levels)


def _offsets(terms: Terms, variables: dict[int, Variable], roles: Roles, sample: Sample) -> tuple[Variable, ...]:
    offsets = [variable for position, variable in variables.items() if terms.variables[position] in terms.offsets]
    if roles.offset:
        offsets.append(Variable(roles.offset.label, roles.offset, in_formula=False))
    for offset in offsets:
        # This refuses anything but one column of numbers.
        numbers(sample.typed(offset.expression), offset.label)
    return tuple(offsets)


def _coded_terms(terms: Terms, variables: dict[int, Variable]) -> tuple[Term, ...]:
    factors = {position for position, variable in variables.items() if variable.levels is not None}
    coded = []
    codings = full_codings(terms.terms, factors, terms.intercept, terms.left_out)
    for term, full in zip(terms.terms, codings, strict=True):
        positions = sorted(term)
        coded.append(Term(tuple([variables[at] for at in positions]), tuple([at in full for at in positions])))
    return tuple(coded)


def _by_label(contrasts: Mapping[str, Any]) -> dict[str, Any]:
    """The contrasts under the labels that the variables have, however the user spaced or quoted them."""
    if not isinstance(contrasts, Mapping):
        raise FormulaError("contrasts must be a dict such as {'group': 'contr.sum'}.")
    return {_label(str(name)): contrast for name, contrast in contrasts.items()}


def _label(name: str) -> str:
    try:
        return parse_expression(name).text
    except FormulaError:
        return f"`{name}`"


def refuse_stray_contrasts(options: Options, variables: Sequence[Variable]) -> None:
    """Refuse the user's contrasts for anything but a factor among the variables."""
    if options.known:
        # An update may drop a factor whose contrasts the first fit was given.
        return
    factors = [variable.label for variable in variables if variable.levels is not None]
    for name in options.contrasts:
        if _label(str(name)) not in factors:
            raise FormulaError(
                f"contrasts names {name!r}, which is not a factor in the formula.{suggestion(str(name), factors)} "
                f"Its factors are {listing(factors) or 'none'}."
            )


def _require_few_columns(specification: Specification) -> None:
    if specification.width > MOST_COLUMNS:
        widest = max(specification.terms, key=lambda term: term.width)
        raise LimitError(
            f"The design would have {specification.width:,} columns, and the limit is {MOST_COLUMNS:,}. The largest "
            f"term is {widest.label}, with {widest.width:,}. Drop it, or merge levels."
        )
