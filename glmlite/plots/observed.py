"""The data behind an effect plot."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from glmlite.arrays import Bools, Floats
from glmlite.design.rows import Block
from glmlite.families import Identity, Log
from glmlite.inference.outcomes import is_binary
from glmlite.models.choice_result import ChoiceResult
from glmlite.models.glm_result import GLMResult
from glmlite.models.result import Result
from glmlite.plots.bulk import bin_means, scatter, sizes, steps
from glmlite.plots.style import GREY, Look

_MOST_RATES = 500


@dataclass(frozen=True, eq=False)
class Observed:
    """The response in each row of a fit, on the scale of the curves, and each row's weight."""

    y: Floats
    """Numbers, an outcome's position, or each outcome's share as outcomes × rows."""
    weights: Floats
    has_codes: bool
    is_binned: bool
    """Single yes/no outcomes, and rates over short exposures, say nothing until they are pooled."""

    @classmethod
    def of(cls, model: Result, *, without_offset: bool) -> "Observed | None":
        """None where no row's response can be compared with a curve."""
        observations = model.observations.in_memory("plot")
        if isinstance(model, ChoiceResult):
            return None

        def columns(block: Block) -> Floats:
            return np.vstack([block.mass, block.offset, block.y])

        values = observations.values(columns)
        weights, offset, y = values[0], values[1], values[2:]
        if not isinstance(model, GLMResult):
            return None if without_offset and offset.any() else cls(y, weights, len(y) == 1, True)
        is_binned = is_binary(model) and (len(weights) > _MOST_RATES or not (y * (1 - y)).any())
        if not (without_offset and offset.any()):
            return cls(y, weights, False, is_binned)
        if isinstance(model.family.link, Log):
            return cls(y / np.exp(offset), weights * np.exp(offset), False, is_binned or len(weights) > _MOST_RATES)
        return cls(y - offset, weights, False, False) if isinstance(model.family.link, Identity) else None

    def draw(self, ax: Axes, x: Floats, rows: Bools, outcome: int, style: Look, width: float) -> None:
        """Draw some rows. Those of a factor's level are pooled, or spread over a `width`, which is 0 for a number."""
        rows = rows & (self.weights > 0) & np.isfinite(x)
        if not rows.any():
            return
        x, weights = x[rows], self.weights[rows]
        y = (self.y[0, rows] == outcome).astype(float) if self.has_codes else self.y[outcome, rows]
        if self.is_binned:
            bins = len(x) if width else int(np.clip(np.sqrt(max(len(x), weights.sum())) / 2, 3, 20))
            weights, x, y = bin_means(x, weights, bins, y)
            hollow = {"facecolors": "none", "edgecolors": style.colour, "linewidths": 0.8, "alpha": 0.8}
            ax.scatter(x + 0.6 * width, y, 24 * sizes(weights), marker=style.marker, **hollow)
        else:
            spread = np.random.default_rng(0).uniform(-0.5, 0.5, len(x)) * width
            scatter(ax, x + spread, y, style.colour, weights=weights, marker=style.marker, zorder=1)


def rug(ax: Axes, x: Floats) -> None:
    """Ticks along the x axis where there are rows."""
    if len(x := x[np.isfinite(x)]):
        x = x[np.unique(steps(x, 600).astype(np.int16), return_index=True)[1]]
        ax.plot(x, np.full(len(x), 0.012), "|", color=GREY, alpha=0.5, transform=ax.get_xaxis_transform())
