"""How any fitted model shows: its summary, its few facts, and the lines above a table that is about it."""

from glmlite.errors import listing
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.new_data import is_exposure
from glmlite.report import Facts, Summary


def summary_of_fit(fitted: Fitted) -> Summary:
    """R's report, under a header that says what was fitted."""
    description = fitted.description
    header = [("Formula", " ".join(description.formula.split())), *fitted.header()]
    if references := {label: level for part in description.parts for label, level in part.references().items()}:
        pairs = (f"{label} = {level}" for label, level in references.items())
        header.append(("Reference levels", listing(pairs, 20, quote=False)))
    beside = [offset for part in description.parts for offset in part.offsets if not offset.in_formula]
    if any(map(is_exposure, beside)):
        header.append(("Offset", " + ".join(offset.label for offset in beside)))
    if description.robust:
        header.append(("Covariance", description.robust))
    return Summary(fitted.title, tuple(header), _notices(fitted), fitted.tables(), fitted.footer())


def facts_of(fitted: Fitted) -> Facts:
    """What a result shows when it is the value of a cell."""
    estimates, description = fitted.for_tables.estimates, fitted.description
    texts = (f"{value:.4g}".replace("nan", "NA").replace("inf", "Inf") for value in estimates.values)
    # A space alone would not show where a name such as "store 12" ends.
    joint = " = " if any(" " in name for name in estimates.names) else " "
    pairs = (f"{name}{joint}{text}" for name, text in zip(estimates.names, texts, strict=True))
    facts = [("Formula", description.short_formula), *fitted.header()]
    if description.robust:
        facts.append(("Covariance", description.robust))
    facts.append(("Coefficients", listing(pairs, 10, quote=False) or "none"))
    return Facts(fitted.title, (*facts, *fitted.measures_in_brief()), _notices(fitted))


def _notices(fitted: Fitted) -> tuple[str, ...]:
    notices = [*fitted.description.notices, *fitted.remarks()]
    if aliased := fitted.estimates.names_where(fitted.solution.aliased):
        notices.append(f"Aliased with earlier columns, and so not estimated: {listing(aliased, quote=False)}.")
    return (*notices, *(message for message, _ in fitted.warnings()))


def covariance_lines(fitted: Fitted) -> list[str]:
    """A line for a robust covariance, or none."""
    robust = fitted.description.robust
    return [f"Covariance: {robust}"] if robust else []


def interval_name(fitted: Fitted, method: str | None) -> str:
    """The kind of interval that `conf_int` gives, in words."""
    if fitted.interval_method(method) == "wald":
        return "Wald"
    return "penalised profile likelihood" if fitted.solution.penalty else "profile likelihood"


def describe(fitted: Fitted) -> list[str]:
    """The model and its covariance."""
    return [f"Model: {fitted.label}", *covariance_lines(fitted)]


def describe_deviances(fitted: Fitted) -> list[str]:
    """As `describe`, for a table that shows the deviances of refits."""
    penalty = [f"Deviances include {fitted.penalty_name}"] if fitted.solution.penalty else []
    return [*describe(fitted), *penalty]
