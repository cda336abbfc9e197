"""Gelman and Hill's binned residuals."""

import numpy as np
from matplotlib.axes import Axes

from glmlite.arrays import Bools, Floats
from glmlite.design.rows import Block
from glmlite.inference.columns import profile_of, require_formula
from glmlite.inference.outcomes import is_binary
from glmlite.models.arguments import require_count
from glmlite.models.estimates import normal_quantile
from glmlite.models.glm_predictions import linear_predictor
from glmlite.models.glm_result import GLMResult
from glmlite.plots.bulk import bin_means
from glmlite.plots.canvas import Canvas
from glmlite.plots.style import GREY, guide, look
from glmlite.plots.text import label_axes, label_levels, percent
from glmlite.plots.variables import Variable, event_name, response_name


def binned(
    model: GLMResult, canvas: Canvas, *, variable: str | None = None, bins: int | None = None, level: float = 0.95
) -> None:
    """The mean of y − μ in bins of μ or of a column, within the bounds that the model's variance gives it."""

    def columns(block: Block) -> Floats:
        mu = model.family.link.inverse(linear_predictor(model.solution, block))
        return np.array([block.mass, block.counts, mu, block.y - mu, model.family.variance(mu)])

    column = None
    if variable is not None:
        require_formula(model)
        column = Variable.read(model, profile_of(model, str(variable)))
    levels = column.profile.levels if column else None
    values = model.observed(columns, None, "plot")
    values = np.vstack([values, column.placed(column.values) if column else values[2]])
    is_shown = (values[0] > 0) & np.isfinite(values).all(axis=0)
    mass, counts, _, errors, variances, x = values[:, is_shown]
    if bins is None:
        bins = int(np.clip(np.sqrt((mass if model.family.takes_trials else counts).sum()), 5, 100))
    require_count("bins", bins, 1, 10_000)
    # Equal predictions can differ in their last bits, and must still share a bin.
    x = x if column else x.astype(np.float32).astype(float)
    weight, x, means, variances = bin_means(x, mass, len(levels) if levels else bins, errors, variances)
    reach = normal_quantile(level) * np.sqrt(model.dispersion * variances / weight)
    is_outside = np.abs(means) > reach + 1e-12 * np.abs(errors).max()

    ax = canvas.panel()
    _draw_bins(ax, x, means, reach, is_outside, as_bars=bool(levels) or len(x) == 1)
    if levels:
        label_levels(ax, levels)
    elif column:
        column.format_axis(ax)
    fitted = "Predicted probability" if is_binary(model) else "Fitted mean"
    response = event_name(model) if is_binary(model) else response_name(model)
    label_axes(ax, column.label if column else fitted, "Mean residual", f"Binned residuals: {response}")
    canvas.note(
        f"Shaded: where {percent(level)} of bins fall if the model is right. Outside: {is_outside.sum()} of {len(x)}."
    )


def _draw_bins(ax: Axes, x: Floats, means: Floats, reach: Floats, is_outside: Bools, *, as_bars: bool) -> None:
    """The means, over a band that goes `reach` to each side of zero."""
    if as_bars:
        ax.bar(x, 2 * reach, 0.5, -reach, color=GREY, alpha=0.2)
    else:
        ax.fill_between(x, -reach, reach, color=GREY, alpha=0.2, linewidth=0)
    ax.axhline(0, **guide())
    for number, rows in enumerate((~is_outside, is_outside)):
        colour, _, marker = look(ax, number)
        ax.plot(x[rows], means[rows], marker, color=colour, markersize=5)
    ax.use_sticky_edges = False
    if not (reach.any() or is_outside.any()):
        ax.set_ylim(-1, 1)
