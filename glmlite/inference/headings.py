"""The lines above a table that say which model it is about."""

from glmlite.models.result import Result


def covariance_lines(model: Result) -> list[str]:
    """A line for a robust covariance, or none."""
    robust = model.description.robust
    return [f"Covariance: {robust}"] if robust else []


def describe(model: Result) -> list[str]:
    """The model and its covariance."""
    return [f"Model: {model.label}", *covariance_lines(model)]


def describe_deviances(model: Result) -> list[str]:
    """As `describe`, for a table that shows the deviances of refits."""
    penalty = ["Deviances include Firth's penalty"] if model.solution.penalty else []
    return [*describe(model), *penalty]
