"""What a formula learns from its data: the rows that take part, and each part's terms, levels and codings.

As in R, variables are evaluated on all the rows. Then the subset is taken, then incomplete rows are dropped, and then
the levels that no longer occur.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from glmlite.arrays import Ints
from glmlite.data.levels import Levels
from glmlite.data.misread_layout import saved_index, shifted_columns, total_row
from glmlite.data.misread_text import is_plain_number, label_notices, refuse_misread
from glmlite.data.table import Source, Table
from glmlite.data.values import LOGICAL_LEVELS, numbers
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, FormulaError, LimitError, listing, plural, suggestion
from glmlite.formula.closures import Closures, RepeatableBinding
from glmlite.formula.complete_cases import ColumnScan, Scan, Selection
from glmlite.formula.contrasts import Coding, coding_for, default_contrast
from glmlite.formula.expression import Column, Expression, columns_of
from glmlite.formula.given_matrix import given_names
from glmlite.formula.grouping import Grouping, as_groups, unfactored
from glmlite.formula.parser import nesting, parse_expression, parse_formula
from glmlite.formula.roles import Roles
from glmlite.formula.sample import Sample
from glmlite.formula.specification import INTERCEPT, RandomTerm, Specification, Term, Variable
from glmlite.formula.terms import Bar, SmoothCall, Terms, expand, full_codings
from glmlite.limits import MOST_COLUMNS
from glmlite.refusals import require_choice

if TYPE_CHECKING:
    from glmlite.formula.python.design import PythonDesign
    from glmlite.formula.sampled_rows import Sampled, Sampler
    from glmlite.formula.smooths.calls import Request


@dataclass(frozen=True, eq=False)
class Options:
    """How to read a formula, and what it takes over from an earlier fit."""

    contrasts: Mapping[str, Any] = field(default_factory=dict)
    missing: str = "drop"
    known: Mapping[str, Expression] = field(default_factory=dict)
    """The expressions that were learned on the same data."""
    intercept_name: str = INTERCEPT
    matrix_names: tuple[str, ...] | None = None
    """The columns of X, where the terms are those of a given matrix."""
    earlier_contrasts: Mapping[str, Any] = field(default_factory=dict)
    """Unlike `contrasts`, these may be for factors that the formula no longer has."""
    closures: Closures = field(default_factory=dict)
    learns: bool = False
    """Whether anything but a factor's levels was learned from the data as a whole."""
    engine: str = "R"
    design: "PythonDesign | None" = None
    """What another engine's library learned."""
    kept: Column | None = None
    """It is missing in the rows that the library left out."""
    allows_one_level: bool = False
    """Whether a factor with one level is a constant column, and no mistake. A fold may leave any factor so."""
    is_shrunk: bool = False
    """Whether a penalty lets each level of a factor have a column, and the columns outnumber the rows."""


@dataclass(frozen=True, eq=False)
class FitCall:
    """A formula, with its data and the expressions that accompany it."""

    formula: str
    binding: RepeatableBinding
    roles: Roles
    options: Options
    is_sampled: bool = False
    """Whether the scan of partitions also draws a sample of their rows."""

    @property
    def source(self) -> Source:
        return self.binding.sample.source


@dataclass(frozen=True, eq=False)
class Schema:
    """A formula, learned on its data."""

    formula: str
    parts: tuple[Specification, ...]
    """One for each part of the right side, between its bars."""
    response: Variable | None
    response_levels: Levels | None
    roles: Roles
    options: Options
    selection: Selection
    rows: Ints | None
    """The positions of those that are used, for data in memory; None for all."""
    count: int
    dropped: int
    notices: tuple[str, ...]
    sampled: "Sampled | None" = None
    """What the scan drew. A frame takes it out, so that no fit keeps rows."""


Expansion = Callable[[str, list[str]], Sequence[Terms]]
"""Given a formula and the data's columns, the terms of each of its parts."""


def one_part(formula: str, columns: list[str]) -> list[Terms]:
    """The expansion of an ordinary formula."""
    return [expand(formula, *parse_formula(formula), columns)]


def learn(call: FitCall, expansion: Expansion = one_part) -> Schema:
    """Learn every part of a formula, in one scan of the rows that are complete in all."""
    with nesting():
        labels = call.roles.folds.name if isinstance(call.roles.folds, Column) else None
        columns = [name for name in call.binding.dot_columns(call.formula) if name != labels]
        schema = learn_terms(call, expansion(call.formula, columns))
    _refuse_stray_contrasts(call.options, schema.parts)
    return schema


def learn_terms(call: FitCall, parts: Sequence[Terms]) -> Schema:
    """As `learn`, for a formula that is expanded already."""
    binding, roles, options, source = call.binding, call.roles, call.options, call.source
    require_choice("missing", options.missing, ["drop", "raise"])
    _require_size(source, 0 if options.is_shrunk else sum(len(terms.terms) for terms in parts))
    bars, requests = parts[0].random, _requests(call, parts[0])
    sides = [*parts, *(bar.left for bar in bars)]
    written = [node for terms in sides for node in terms.variables if not isinstance(node, Bar | SmoothCall)]
    grouped = {node.text: unfactored(node) for bar in bars for node in bar.groups}
    nodes = {node.text: node for node in (*written, *grouped.values())}
    bound = {label: options.known.get(label) or binding.variable(node, call.formula) for label, node in nodes.items()}
    groups = {label: as_groups(label, bound[node.text]) for label, node in grouped.items()}
    modelled = list(map(_modelled, sides))
    labels = {bound[label]: label for own in modelled for label in own.values()}
    given_offsets = roles.offsets()
    beside = (roles.weights, roles.freq_weights, *given_offsets, roles.folds)
    labels |= {own: own.label for own in beside if own and own not in labels}

    # A variable that only names groups counts as these, so that a message does not list it twice.
    own = (bound[node.text] for node in written if node.text not in groups)
    required = tuple(dict.fromkeys([*own, *groups.values(), *labels, *roles.labels, *roles.required]))
    selection = Selection(required, roles.subset, roles.freq_weights)
    sampler = _sampler(parts[0], bound, labels, roles) if call.is_sampled else None
    scan, rows, sampled = _scan(source, selection, labels, sampler)
    scans = dict(zip(required, scan.scans, strict=True))
    if roles.exposure and (negative := scans[given_offsets[-1]].made_missing):
        raise DataError(
            f"The exposure {roles.exposure.label} is negative in {plural(negative, 'row')}. It is a time or a size, "
            "whose log is taken: pass a log as offset=."
        )
    notices = [notice for terms in parts for notice in terms.notices]
    notices += [*binding.sample.notices, *_check_rows(scan, scans, labels, options.missing)]

    options = replace(
        options,
        contrasts={},
        known={**options.known, **bound},
        earlier_contrasts={**options.earlier_contrasts, **binding.contrasts, **_by_label(options.contrasts)},
        closures=binding.closures,
        learns=options.learns or binding.sample.was_summarised or any(own.margins for own in requests),
    )
    variables = [
        _variables(terms, own, scans, scan.complete, options, notices)
        for terms, own in zip(sides, modelled, strict=True)
    ]
    specifications = [
        _specification(terms, own, call, given_offsets if terms is parts[0] else ())
        for terms, own in zip(sides, variables, strict=True)
    ]
    if bars:
        assert isinstance(source, Table), "A model with random effects refuses partitions."
        groupings = {
            names: Grouping.learn([groups[name] for name in names], source, rows, notices)
            for names in dict.fromkeys(map(_names_of_groups, bars))
        }
        random = _random_terms(bars, specifications[len(parts) :], groupings)
        specifications[0] = replace(specifications[0], random=random)
    if requests:
        from glmlite.formula.smooths.learning import Covariates, learn_smooths

        covariates = Covariates.of(source, selection, requests, variables[0].values(), scans)
        smooths = learn_smooths(requests, covariates, notices)
        specifications[0] = replace(specifications[0], terms=(*specifications[0].terms, *smooths))
    for terms in parts:
        notices += saved_index(source.head, terms.from_dot)
    if isinstance(source, Table):
        notices += total_row(source, columns_of(*labels), rows) + shifted_columns(source)
    response = variables[0][0] if parts[0].response else None
    return Schema(
        call.formula,
        tuple(specifications[: len(parts)]),
        response,
        response_levels=scans[response.expression].levels if response else None,
        roles=roles,
        options=options,
        selection=selection,
        rows=rows,
        count=scan.complete,
        dropped=scan.dropped,
        notices=tuple(notices),
        sampled=sampled,
    )


def _requests(call: FitCall, terms: Terms) -> list["Request"]:
    """What each smooth asks for."""
    if not terms.smooths:
        return []
    from glmlite.formula.smooths.calls import request_of

    return [request_of(own, call.binding, call.formula) for own in terms.smooths]


def _variables(
    terms: Terms,
    modelled: dict[int, str],
    scans: dict[Expression, ColumnScan],
    rows: int,
    options: Options,
    notices: list[str],
) -> dict[int, Variable]:
    """A part's variables, by their positions. A factor gets contrasts if it is in a term, and needs them."""
    variables, predictors = {}, set().union(*terms.terms)
    for position, label in modelled.items():
        expression = options.known[label]
        if (found := scans[expression].levels) is None:
            variables[position] = _numeric_variable(label, expression, scans[expression], rows)
            continue
        levels = _checked_levels(label, expression, found, notices)
        request = options.earlier_contrasts.get(label)
        is_in_full = options.is_shrunk and request is None and found.kind != "logical"
        is_in_full |= len(levels) == 1 and (options.is_shrunk or options.allows_one_level)
        coding = _coding(label, levels, found.ordered, request) if position in predictors and not is_in_full else None
        variables[position] = Variable(label, expression, levels, coding)
    return variables


def _specification(
    terms: Terms, variables: dict[int, Variable], call: FitCall, given_offsets: Sequence[Expression]
) -> Specification:
    offsets = _offsets(terms, variables, given_offsets, call.binding.sample)
    specification = Specification(_coded_terms(terms, variables), terms.intercept, offsets, call.options.intercept_name)
    _require_few_columns(specification)
    return specification


def _names_of_groups(bar: Bar) -> tuple[str, ...]:
    return tuple(node.text for node in bar.groups)


def _random_terms(
    bars: Sequence[Bar], designs: Sequence[Specification], groupings: Mapping[tuple[str, ...], Grouping]
) -> tuple[RandomTerm, ...]:
    """By falling number of groups. Ties are as in lme4, where they decide which of two terms is g and which g.1."""
    terms = [
        RandomTerm(bar.text, design, groupings[_names_of_groups(bar)])
        for bar, design in zip(bars, designs, strict=True)
    ]
    is_in_order = all(len(one.grouping) >= len(other.grouping) for one, other in pairwise(terms))
    return tuple(terms if is_in_order else sorted(terms, key=lambda term: len(term.grouping))[::-1])


def _require_size(source: Source, terms: int) -> None:
    """Refuse too few rows or too many terms, before any work is spent on them."""
    if isinstance(source, Table) and not len(source):
        raise DataError("The data has no rows. Check the filter or the file that made it.")
    require_memory(6 * terms**2, f"A design of at least {terms:,} columns", "Use fewer terms.")


def _modelled(terms: Terms) -> dict[int, str]:
    """The label of each variable, by its position, but for those that the formula only removes."""
    predictors = set().union(*terms.terms)
    in_smooths = {node.text for own in terms.smooths for node in own.operands}
    return {
        position: node.text
        for position, node in enumerate(terms.variables)
        if position in predictors or node is terms.response or node in terms.offsets or node.text in in_smooths
    }


def _sampler(terms: Terms, bound: dict[str, Expression], labels: dict[Expression, str], roles: Roles) -> "Sampler":
    from glmlite.formula.sampled_rows import Sampler

    outcomes = filter(None, [bound[terms.response.text] if terms.response else None, roles.weights, roles.freq_weights])
    return Sampler.of(outcomes, labels, ([bound[terms.variables[at].text] for at in term] for term in terms.terms))


def _scan(
    source: Source, selection: Selection, labels: dict[Expression, str], sampler: "Sampler | None"
) -> tuple[Scan, Ints | None, "Sampled | None"]:
    if isinstance(source, Table):
        return *selection.scan(source, labels), None

    def of_table(table: Table) -> tuple[Scan, Any]:
        scan, rows = selection.scan(table, labels)
        return scan, sampler.draw(table, rows) if sampler else None

    scan, drawn = source.reduce(of_table, columns_of(*selection.expressions))
    return scan, None, sampler.finished(drawn) if sampler and drawn else None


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


def _offsets(
    terms: Terms, variables: dict[int, Variable], given: Sequence[Expression], sample: Sample
) -> tuple[Variable, ...]:
    offsets = [variable for position, variable in variables.items() if terms.variables[position] in terms.offsets]
    offsets += [Variable(each.label, each, in_formula=False) for each in given]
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
        is_full = [at in full or (at in factors and not variables[at].contrasts) for at in positions]
        coded.append(Term(tuple([variables[at] for at in positions]), tuple(is_full)))
    return tuple(coded)


def _by_label(contrasts: Mapping[str, Any]) -> dict[str, Any]:
    """The contrasts under the labels that the variables have."""
    if not isinstance(contrasts, Mapping):
        raise FormulaError("contrasts must be a dict such as {'group': 'contr.sum'}.")
    return {variable_label(str(name)): contrast for name, contrast in contrasts.items()}


def variable_label(name: str) -> str:
    """That of a variable which a user names, however spaced or quoted."""
    try:
        return parse_expression(name).text
    except FormulaError:
        return f"`{name}`"


def _refuse_stray_contrasts(options: Options, parts: Sequence[Specification]) -> None:
    """Refuse the user's contrasts for anything but a factor in the formula."""
    if not options.contrasts:
        return
    factors = [variable.label for part in parts for variable in part.all_variables if variable.levels is not None]
    for name in options.contrasts:
        if variable_label(str(name)) not in factors:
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
