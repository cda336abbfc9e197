"""Two kinds of model that glmlite does not have, made from the shared seams alone.

Both are a regression with standard logistic errors. One has a mean and a link but no family. The other declares no
capability at all, as a model whose mean mixes several linear predictors would.
"""

from dataclasses import dataclass

import numpy as np

import glmlite as gl
from glmlite.engine.layout import Layout
from glmlite.fitting.capabilities import HasMean
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.model import Model
from glmlite.fitting.predictions.mean import linear_predictor, mean_predictor
from glmlite.solve.likelihood.base import Likelihood, RowDerivatives, grouped_crossprod
from glmlite.solve.likelihood.driver import maximise
from glmlite.solve.likelihood.problem import LikelihoodProblem


@dataclass(frozen=True, eq=False)
class LogisticErrors(Likelihood):
    design: Layout

    @property
    def layout(self):
        return Layout.of_coefficients(self.design.centre, self.design.intercepts, self.design.intercept_shifts)

    def predictors(self, block, vectors):
        return block.design.times(vectors)[..., None, :]

    def crossprod(self, block, gradient, groups=None):
        return grouped_crossprod(block.design, gradient[0], groups)

    def sides(self, block):
        return np.zeros(len(block))

    def derivatives(self, block, coefficients):
        errors, weights = block.y - block.predictor(coefficients), block.total_weights
        deviance = 4 * weights @ np.logaddexp(errors / 2, -errors / 2)
        slopes = np.tanh(errors / 2)
        return RowDerivatives(deviance, (weights * slopes)[None], lambda moves: moves * weights * (1 - slopes**2) / 2)


class WithLink(HasMean):
    kind, title, result = "with a link", "Regression with logistic errors", gl.Result
    link = gl.Identity()


class Bare(Fitted):
    kind, title, result = "bare", "Regression with logistic errors", gl.Result

    def predict(self, data, scale):
        solution = self.solution
        return self.per_row(lambda block: linear_predictor(solution, block), "fit", data)

    def predictor(self, scale):
        return mean_predictor(self.specification, self.solution, gl.Identity())


@dataclass(frozen=True, eq=False)
class LogisticErrorsModel(Model):
    fitted: type

    def response(self, schema, source):
        return FamilyResponse.of(schema, gl.Gaussian(), source.head)

    def fit(self, frame):
        optimum = maximise(LikelihoodProblem(frame.rows, LogisticErrors(frame.layout)), self.control)
        return self.fitted.of(self, frame, optimum)
