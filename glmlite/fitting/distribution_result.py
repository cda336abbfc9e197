"""What a user reads from any model that has a distribution: that itself, and intervals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from glmlite.errors import GlmliteError
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.frames.blocks import labelled
from glmlite.fitting.result import Result, predicting
from glmlite.refusals import knows_habits, require_choice

if TYPE_CHECKING:
    from glmlite.fitting.response_distribution import ResponseDistribution


@dataclass(frozen=True, eq=False, repr=False)
class DistributionResult(Result):
    """A fitted model that states the distribution of each row's response."""

    _state: HasDistribution

    @knows_habits
    def distribution(
        self,
        data: Any = None,
        *,
        trials: Any = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> "ResponseDistribution":
        """The distribution of each row's response, with the estimates taken as known.

        Parameters
        ----------
        data : data frame, optional
            As for `predict`.
        trials : number, array, Series or str, optional
            For a model of successes, whose number the distribution then is of. The default reads them as the fit did,
            from the response's two columns or from the weights, and is otherwise 1.
        weights : number, array, Series or str, optional
            For any other family. A row of weight w is the mean of w observations. The default reads the fit's column.
        offset, exposure, unseen
            As for `predict`.

        Returns
        -------
        ResponseDistribution

        Examples
        --------
        >>> model = gl.fit("cbind(dead, 20 - dead) ~ ldose", gl.datasets.budworm(), "binomial")
        >>> model.distribution({"ldose": [1, 3]}, trials=10).pmf(0).round(4).tolist()
        [0.2042, 0.0003]
        """
        from glmlite.fitting.response_distribution import ResponseDistribution

        _settle_dispersion(self._state)
        fitted, data = predicting(self._state, data, offset, exposure, unseen)
        with fitted.computing("Computing"):
            rows = fitted.response_rows("distribution", data, trials, weights)
            found = rows.distribution(fitted.block_distribution)
        response = (
            f"the successes of {fitted.description.response}" if fitted.trials_response else fitted.description.response
        )
        return ResponseDistribution(found, rows.index, response)

    @knows_habits
    def predict_interval(
        self,
        data: Any = None,
        *,
        kind: str = "mean",
        type: str = "response",
        level: float = 0.95,
        trials: Any = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """Predict each row, with a confidence interval for its mean or a prediction interval for its response.

        Parameters
        ----------
        data : data frame, optional
            As for `predict`.
        kind : {"mean", "observation"}, default "mean"
            An interval for the mean is formed on the link scale. One for a new observation has the quantiles of its
            `distribution`, widened for the error of the estimates; under least squares it is that of R's
            ``predict(interval = "prediction")``. With trials, it is for the number of successes.
        type : {"response", "link"}, default "response"
            The scale of the mean, or any other that the model's `predict` has.
        level : float, default 0.95
        trials, weights
            For an observation, as for `distribution`.
        offset, exposure, unseen
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            The columns ``fit``, ``se``, ``lower`` and ``upper``. An observation's ``se`` is its standard deviation,
            with the error of the estimates.

        Examples
        --------
        >>> model = gl.fit("low ~ lwt", gl.datasets.birthwt(), "binomial")
        >>> model.predict_interval({"lwt": [100]}).iloc[0].round(3).to_dict()
        {'fit': 0.4, 'se': 0.053, 'lower': 0.302, 'upper': 0.506}
        >>> model.predict_interval({"lwt": [100]}, kind="observation", trials=50).iloc[0].round(1).to_dict()
        {'fit': 20.0, 'se': 4.3, 'lower': 12.0, 'upper': 29.0}
        """
        require_choice("kind", kind, ["mean", "observation"])
        require_choice("type", type, self._state.scales)
        if kind == "observation":
            _settle_dispersion(self._state.require_errors("predict_interval"))
        fitted, data = predicting(self._state.require_errors("predict_interval"), data, offset, exposure, unseen)
        if kind == "mean":
            if trials is not None or weights is not None:
                raise GlmliteError(
                    "trials= and weights= do not change the mean. Add kind='observation', or leave them out."
                )
            return fitted.predict_interval(data, type, level)
        if type != "response":
            raise GlmliteError("An observation has no link scale or parts. Leave out type=, or use kind='mean'.")
        with fitted.computing("Computing"):
            rows = fitted.response_rows("kind='observation'", data, trials, weights)
            return labelled(fitted.observation_interval(rows, level), rows.index, ["fit", "se", "lower", "upper"])


def _settle_dispersion(fitted: HasDistribution) -> None:
    """One that waits to be asked for must come from the fit's own offsets, before a prediction's replace them."""
    _ = fitted.block_distribution
