"""The rows of `tidy` for a mixed model's variance parameters and its groups' effects, after R's broom.mixed."""

import numpy as np
import pandas as pd

from glmlite.fitting.estimates import normal_quantile
from glmlite.fitting.random_effects import HasRandomEffects, VarianceParameter
from glmlite.fitting.spreads import RESIDUAL, reported_parameters


def parameter_rows(fitted: HasRandomEffects, level: float | None) -> pd.DataFrame:
    """Standard deviations and correlations, and σ or θ. With a `level`, their profile intervals."""
    parameters = list(reported_parameters(fitted))
    index = pd.MultiIndex.from_tuples([_group_and_term(fitted, own) for own in parameters], names=["group", "term"])
    table = pd.DataFrame({"estimate": [own.value for own in parameters]}, index)
    if level is not None:
        bounds, known = np.full((len(table), 2), np.nan), np.flatnonzero(table["estimate"].notna())
        bounds[known] = fitted.variance_intervals([parameters[at] for at in known], level)
        table[["conf_low", "conf_high"]] = bounds
    return table


def _group_and_term(fitted: HasRandomEffects, parameter: VarianceParameter) -> tuple[str, str]:
    if parameter.term is None:
        return RESIDUAL, "sd__Observation" if parameter.name == "sigma" else parameter.name
    names = [fitted.random_terms[parameter.term].design.names[column] for column in parameter.columns]
    return fitted.term_names[parameter.term], f"{'sd' if len(names) == 1 else 'cor'}__{'.'.join(names)}"


def effect_rows(fitted: HasRandomEffects, level: float | None) -> pd.DataFrame:
    """Each group's conditional modes and standard deviations. With a `level`, their normal intervals."""
    modes, errors = fitted.by_group(fitted.solution.random_effects), fitted.by_group(fitted.components.errors)
    table = pd.concat(
        pd.DataFrame(
            {"estimate": own.to_numpy().T.ravel(), "std_error": errors[name].to_numpy().T.ravel()},
            pd.MultiIndex.from_product([[name], own.columns, own.index], names=["group", "term", "level"]),
        ).swaplevel()
        for name, own in modes.items()
    )
    if level is not None:
        reach = normal_quantile(level) * table["std_error"]
        table["conf_low"], table["conf_high"] = table["estimate"] - reach, table["estimate"] + reach
    return table
