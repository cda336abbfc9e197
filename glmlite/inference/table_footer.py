"""The rows below the coefficients in a table of several models, and what must be said of comparing them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glmlite.errors import GlmliteError, listing, suggestion
from glmlite.fitting.distributional.fit import DistributionalFit
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.smooths import HasSmooths
from glmlite.fitting.spreads import RESIDUAL, group_counts, reported_parameters
from glmlite.inference.glance import corrected_aic
from glmlite.inference.row_labels import Labels
from glmlite.inference.table_notes import Column, by_model
from glmlite.report.format import format_significant

_LIKELIHOODS = ("Log-likelihood", "AIC", "AICc", "BIC")
# The rows that stand together, whichever model has them first.
_PLACES = {"edf": 0, "SD": 0, "Corr": 0, f"SD: {RESIDUAL}": 1, "Observations": 2, "Groups": 3, "Method": 4}


class Measure(NamedTuple):
    """A row of the footer. One about random effects has their columns and their groups."""

    kind: str
    columns: tuple[str, ...] = ()
    groups: str | None = None

    @property
    def name(self) -> str:
        return self._in_words(Labels({}))

    @property
    def names(self) -> tuple[str, ...]:
        """All that can be given a label."""
        return (self.name, *self.columns, *filter(None, [self.groups]))

    def label(self, labels: Labels) -> str:
        return labels.given.get(self.name, self._in_words(labels))

    def _in_words(self, labels: Labels) -> str:
        if self.groups is None:
            return self.kind
        columns = f"{', '.join(map(labels.of_name, self.columns))} | " if self.columns else ""
        return f"{self.kind}: {columns}{labels.of_name(self.groups)}"


def footer_cells(fitted: Fitted, digits: int) -> dict[Measure, str]:
    """A mixed or a distributional model has no deviance that could be set beside a GLM's. The first gives σ."""
    is_mixed = has(fitted, HasRandomEffects)
    criteria = dict(zip(_LIKELIHOODS, (fitted.llf, fitted.aic, corrected_aic(fitted), fitted.bic), strict=True))
    criteria |= {} if is_mixed or has(fitted, DistributionalFit) else {"Deviance": fitted.deviance}
    criteria = criteria if fitted.has_likelihood else {}
    cells = {"Observations": f"{fitted.nobs:,}"}
    cells |= {
        name: f"{value:.{digits - 1}f}".replace("nan", "NA").replace("inf", "Inf") for name, value in criteria.items()
    }
    if not (fitted.fixed_dispersion or is_mixed):
        cells["Dispersion"] = format_significant(fitted.dispersion, digits)
    cells |= {own.name.capitalize(): format_significant(own.value, digits) for own in fitted.estimates.auxiliary}
    random = dict(_random_cells(fitted, digits)) if has(fitted, HasRandomEffects) else {}
    edf = fitted.smooth_frame()["edf"].items() if has(fitted, HasSmooths) else ()
    random |= {Measure("edf", groups=str(label)): format_significant(value, digits) for label, value in edf}
    return random | {Measure(name): text for name, text in cells.items()}


def _random_cells(fitted: HasRandomEffects, digits: int) -> Iterator[tuple[Measure, str]]:
    seen = set()
    for name, value, at, columns in reported_parameters(fitted):
        text = format_significant(value, digits) if value else "0"
        if at is not None:
            term = fitted.random_terms[at]
            names = tuple(term.design.names[column] for column in columns)
            row = Measure("SD" if len(names) == 1 else "Corr", names, term.grouping.name)
            # A grouping can have one column in two terms.
            yield row._replace(groups=fitted.term_names[at]) if row in seen else row, text
            seen.add(row)
        elif name == "sigma":
            yield Measure(f"SD: {RESIDUAL}"), text
    yield from ((Measure("Groups", groups=name), f"{count:,}") for name, count in group_counts(fitted).items())
    yield Measure("Method"), _method(fitted)


def _method(fitted: HasRandomEffects) -> str:
    if fitted.is_linear:
        return "REML" if fitted.components.reml else "ML"
    return f"Quadrature ({fitted.components.nodes})" if fitted.components.nodes > 1 else "Laplace"


def footer_rows(every: Sequence[Measure], wanted: Sequence[str] | None) -> list[Measure]:
    """Those to show, in order."""
    rows = sorted(dict.fromkeys(every), key=lambda row: _PLACES.get(row.kind, len(_PLACES)))
    if wanted is None:
        return [row for row in rows if row.kind != "AICc"]
    known = list(dict.fromkeys([*(row.name for row in rows), *(row.kind for row in rows)]))
    for name in wanted:
        if name not in known:
            raise GlmliteError(
                f"footer= has {name!r}, which these models lack.{suggestion(name, known)} "
                f"They have {listing(known, 12)}. For no footer, give []."
            )
    return [row for name in wanted for row in rows if name in (row.name, row.name.partition(":")[0])]


def likelihood_notes(columns: list[Column], rows: Sequence[Measure]) -> list[str]:
    """Where the log-likelihoods that are shown, and the criteria made of them, are not of one sort."""
    if not any(row.kind in _LIKELIHOODS for row in rows):
        return []
    mixed = [own.fitted for own in columns if has(own.fitted, HasRandomEffects)]
    notes = []
    if len(set(map(_restricted_by, columns))) > 1:
        notes.append(
            "Log-likelihoods, AIC and BIC cannot be compared: those of REML compare only with those of REML with the "
            "same fixed effects. Refit with reml=False."
        )
    if len(nodes := {own.components.nodes for own in mixed if not own.is_linear}) > 1:
        notes.append(
            "Log-likelihoods, AIC and BIC cannot be compared between different methods of integration. Refit with "
            f"quadrature={max(nodes) if all(own.components.is_scalar for own in mixed) else 1}."
        )
    return notes


def _restricted_by(column: Column) -> frozenset[object] | None:
    """The fixed effects on which a REML criterion depends; None for a whole likelihood."""
    fitted = column.fitted
    if not (has(fitted, HasRandomEffects) and fitted.components.reml):
        return None
    rows = (*column.shown, *column.hidden)
    return frozenset(row.key for row in rows if row.column is not None and not fitted.solution.aliased[row.column])


def random_notes(columns: list[Column], rows: Sequence[Measure], *, exponentiate: bool) -> list[str]:
    """Which fits are singular, and that standard deviations are no ratios."""

    def singular(fitted: Fitted) -> str:
        if not has(fitted, HasRandomEffects):
            return ""
        return listing((fitted.random_terms[at].label for at in fitted.components.singular), quote=False)

    notes = by_model(columns, "Singular fit", (singular(own.fitted) for own in columns))
    has_spreads = any(row.columns for row in rows)
    return notes + ["The random effects are on the link's scale, and not exponentiated."] * (
        exponentiate and has_spreads
    )
