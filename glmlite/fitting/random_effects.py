"""The capability of a model whose linear predictor has normal effects for groups: η = Xβ + Zb + offset."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast, overload

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.engine import progress
from glmlite.engine.design import NO_EFFECT
from glmlite.engine.rows import Block
from glmlite.errors import GlmliteError, listing
from glmlite.families import Identity
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.estimates import Estimates, normal_quantile
from glmlite.fitting.family_model import FamilyModel
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.response_rows import ResponseRows
from glmlite.fitting.predictions.mean import residuals
from glmlite.fitting.satterthwaite import Satterthwaite
from glmlite.fitting.terms import require_saved, with_parts
from glmlite.formula.specification import RandomTerm
from glmlite.formula.update import ExpandedFormula
from glmlite.refusals import require_choice
from glmlite.report import NamedFrame
from glmlite.solve.mixed.components import VarianceComponents
from glmlite.solve.mixed.design_root import DesignRoot
from glmlite.solve.refit import Refits

if TYPE_CHECKING:
    from glmlite.fitting.predictions.observation import FamilyDistribution
    from glmlite.solve.mixed.driver import MixedOptimum


class VarianceParameter(NamedTuple):
    """A standard deviation or a correlation of random effects, or the family's own σ or θ, under lme4's name."""

    name: str
    value: float
    term: int | None = None
    """Its position among the random-effects terms; None for the family's own."""
    columns: tuple[int, ...] = ()
    """The term's column whose standard deviation it is, or the two whose correlation."""


@dataclass(frozen=True, eq=False, repr=False)
class HasRandomEffects(HasFamily):
    """Its coefficients are the fixed effects. Means and residuals are those given the groups' estimated effects.

    The deviance of its `solution`, and of its `refits`, is −2 times the log-likelihood.
    """

    components: VarianceComponents
    has_unknown_groups: bool = field(default=False, kw_only=True)
    """Whether its distribution is mixed over the effects of any row's group that has no estimate."""

    needed = "a model from gl.fit_mixed"

    @property
    def optimum(self) -> "MixedOptimum":
        return cast("MixedOptimum", super().optimum)

    # The terms.

    @property
    def random_terms(self) -> tuple[RandomTerm, ...]:
        return self.specification.random

    @property
    def term_names(self) -> list[str]:
        """Each term's groups, as g, g.1 and so on where several terms share them."""
        names: list[str] = []
        for term in self.random_terms:
            name = term.grouping.name
            candidates = (f"{name}.{number}" if number else name for number in range(len(self.random_terms) + 1))
            names.append(next(candidate for candidate in candidates if candidate not in names))
        return names

    def by_group(self, values: Sequence[Floats]) -> dict[str, pd.DataFrame]:
        """Each term's columns × groups, as a table for each grouping."""
        tables: dict[str, list[pd.DataFrame]] = {}
        for term, own in zip(self.random_terms, values, strict=True):
            table = pd.DataFrame(own.T.copy(), term.grouping.labels, list(term.design.names))
            tables.setdefault(term.grouping.name, []).append(table)
        return {name: NamedFrame.of(pd.concat(own, axis=1), rows=name) for name, own in tables.items()}

    @overload
    def with_random(self, random: bool) -> Self: ...

    @overload
    def with_random(self, random: str) -> HasFamily: ...

    def with_random(self, random: bool | str) -> HasFamily:
        """The model that predicts as `random=` asks. Its other members are not to be used."""
        require_choice("random", random, [True, False, "marginal"])
        if random == "marginal":
            from glmlite.fitting.marginal import Marginal

            return self.with_random(False) if self.link == Identity() else Marginal.around(self, self.components)
        if random:
            return self
        without = with_parts(self, replace(self.specification, random=()))
        return replace(without, solution=replace(self.solution, random_effects=()))

    def with_groupings(self, names: Sequence[str]) -> Self:
        """As `with_random`, with the estimated effects of some groupings, and zeros for the others."""
        own = [term.grouping.name for term in self.random_terms]
        if unknown := [name for name in names if name not in own]:
            raise GlmliteError(
                f"random= names {listing(unknown)}, and the model's groupings are {listing(dict.fromkeys(own))}."
            )
        terms = (
            term if name in names else _for_any_group(term) for name, term in zip(own, self.random_terms, strict=True)
        )
        effects = (each * (name in names) for name, each in zip(own, self.solution.random_effects, strict=True))
        fewer = with_parts(self, replace(self.specification, random=tuple(terms)))
        return replace(fewer, solution=replace(self.solution, random_effects=tuple(effects)))

    def predict_interval(self, data: Any, scale: str, level: float) -> Any:
        if self.random_terms:
            raise GlmliteError(
                "predict_interval needs random=False, for effects of zero, or random='marginal', for the mean over the "
                "groups. An interval for one group would have to allow for the error of that group's own effects."
            )
        return super().predict_interval(data, scale, level)

    # The distribution.

    @property
    def block_distribution(self) -> "FamilyDistribution":
        own = replace(super().block_distribution, unit_weight=self.unit_weight)
        if not self.has_unknown_groups:
            return own
        return replace(own, spread=partial(_unknown_spread, self.components.roots), groups=min(self.components.groups))

    def for_distribution(self, random: bool | str, *, admits_unseen: bool = False) -> Self:
        """As `with_random`. The effects of a group that is not known are mixed over, and not taken for zero."""
        require_choice("random", random, [True, False, "marginal"])
        if random != "marginal":
            return replace(self.with_random(bool(random)), has_unknown_groups=admits_unseen and bool(random))
        terms = tuple(map(_for_any_group, self.random_terms))
        without = with_parts(self, replace(self.specification, random=terms))
        return replace(without, solution=replace(self.solution, random_effects=()), has_unknown_groups=True)

    def response_rows(self, function: str, data: Any = None, trials: Any = None, weights: Any = None) -> ResponseRows:
        rows = super().response_rows(function, data, trials, weights)
        if self.solution.random_effects:
            return rows
        # The fit's own blocks have their groups, whatever the specification says.
        return replace(rows, blocks=list(map(_in_no_group, rows.blocks)))

    def observation_interval(self, rows: ResponseRows, level: float) -> Floats:
        if self.solution.random_effects:
            raise GlmliteError(
                "kind='observation' needs random='marginal', for a row of a new group, or random=False, for effects of "
                "zero. For a known group, model.distribution(data).interval() takes its estimated effects as exact."
            )
        return super().observation_interval(rows, level)

    @property
    def takes_weights_as_repeats(self) -> bool:
        """Whether φ or θ was estimated from log densities times the prior weights, as the gamma's φ is."""
        if self.fixed_dispersion and not self.components.theta:
            return False
        weights = np.array([1.0, 2.0])
        once, twice = self.family.log_density(np.ones(2), np.full(2, 0.5), weights, weights, 1.0)
        return bool(np.isclose(twice, 2 * once))

    @property
    def unit_weight(self) -> float:
        """The weight of a row that φ or θ describes. If they took weights as repeats, that is the mean weight."""
        if not (self.description.roles.weights and self.takes_weights_as_repeats):
            return 1.0
        require_saved(self, "mean_weight", "The distribution")

        def sums(block: Block) -> Floats:
            return np.array([block.total_weights.sum(), block.freq_weights[block.weights > 0].sum()])

        return self.figure("mean_weight", lambda: np.divide(*self.frame.rows.reduce(sums)))

    # The method.

    @property
    def is_linear(self) -> bool:
        """Whether it is a linear mixed model, whose likelihood is exact."""
        return self.components.variance_slopes is not None

    @property
    def method_in_words(self) -> str:
        if self.is_linear:
            return "REML" if self.components.reml else "maximum likelihood"
        nodes = self.components.nodes
        laplace = "Laplace's approximation" + ", with the expected information" * self.components.is_expected
        return f"adaptive Gauss-Hermite quadrature, {nodes} nodes" if nodes > 1 else laplace

    @cached_property
    def by_maximum_likelihood(self) -> Self:
        """The model itself, unless it is fitted by REML, whose criterion cannot compare fixed effects."""
        if not self.components.reml:
            return self
        with self.computing("Refitting"):
            # On the same frame, since a formula that is written out again may order its columns otherwise.
            fitted: Self = self.training.model.updated({"reml": False}, has_clusters=False).fit(self.frame)
        return fitted

    @cached_property
    def refits(self) -> Refits:
        """By maximum likelihood, with this fit's number of nodes."""
        return Refits(self.by_maximum_likelihood.optimum, 1.0)

    @property
    def comparable(self) -> Self:
        return self.by_maximum_likelihood

    @property
    def same_method(self) -> dict[str, Any]:
        return {"quadrature": self.components.nodes}

    def require_maximum(self) -> None:
        super().require_maximum()
        if self.components.reml:
            self.by_maximum_likelihood.require_maximum()

    @property
    def comparable_method(self) -> dict[str, Any]:
        """Maximum likelihood, with this fit's number of nodes."""
        return {"reml": False, **self.same_method}

    def suited_to(self, formula: ExpandedFormula) -> Fitted:
        """With no random effects left, the model is a plain one of the same family."""
        if formula.random:
            return self
        model = cast(FamilyModel, self.training.model)
        plain = FamilyModel.plain(model.family, model.is_link_given, control=model.control)
        return replace(self, kept=replace(self.training, model=plain))

    def scaled_deviance(self, deviances: Floats) -> Floats:
        return deviances

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "by_maximum_likelihood"}

    # The estimates, and the measures of fit.

    @cached_property
    def estimates(self) -> Estimates:
        """Tests are z tests, but in a linear model."""
        own, slopes = super().estimates, self.components.variance_slopes
        if slopes is None:
            return replace(own, df=np.inf)
        return replace(own, satterthwaite=Satterthwaite(slopes, self.components.level_slopes))

    @cached_property
    def variance_parameters(self) -> list[VarianceParameter]:
        """Each term's standard deviations and then its correlations, which are NaN beside a variance of zero."""
        found = []
        for at, (term, root) in enumerate(zip(self.random_terms, self.components.roots, strict=True)):
            names, group, spreads = term.design.names, term.grouping.name, np.linalg.norm(root, axis=1)
            found += [VarianceParameter(f"sd_{name}|{group}", spreads[i], at, (i,)) for i, name in enumerate(names)]
            for i, j in combinations(range(len(names)), 2):
                value = (
                    np.clip(root[i] @ root[j] / spreads[i] / spreads[j], -1, 1) if spreads[i] * spreads[j] else np.nan
                )
                found.append(VarianceParameter(f"cor_{names[j]}.{names[i]}|{group}", value, at, (i, j)))
        if self.components.theta:
            found.append(VarianceParameter("theta", self.components.theta[0]))
        elif not self.fixed_dispersion:
            found.append(VarianceParameter("sigma", self.dispersion**0.5))
        return found

    def variance_intervals(self, wanted: Sequence[VarianceParameter], level: float) -> Floats:
        """By profile, with a row for each. As in lme4, a fit by REML gets those of maximum likelihood."""
        from glmlite.solve.mixed.profile import VarianceProfiles

        self.require_maximum()
        bounds = []
        with self.computing("Profiling"):
            profiles = VarianceProfiles(self.by_maximum_likelihood.optimum, normal_quantile(level))
            for _, _, term, columns in progress.counted(wanted, "parameter"):
                of_term = profiles.correlation if len(columns) == 2 else profiles.standard_deviation
                bounds.append(profiles.own() if term is None else of_term(term, *columns))
        return np.reshape(bounds, (len(wanted), 2))

    @property
    def fixed_dispersion(self) -> bool:
        return self.theta is not None or self.family.fixed_dispersion

    @property
    def dispersion(self) -> float:
        return self.components.dispersion

    @property
    def n_parameters(self) -> int:
        own = self.components
        return self.solution.rank + own.count + (own.theta is not None or not self.fixed_dispersion)

    @property
    def df_resid(self) -> float:
        return self.nobs - self.n_parameters

    @property
    def df_null(self) -> float:
        return self.df_resid + self.solution.rank - len(self._constants)

    @property
    def llf(self) -> float:
        return -self.solution.deviance / 2

    @property
    def deviance(self) -> float:
        """As in lme4: −2 `llf` in a linear model, and in any other the sum of the squared deviance residuals."""
        if self.is_linear:
            return self.solution.deviance
        family, solution = self.family, self.solution

        def squares(block: Block) -> float:
            each = block.freq_weights * residuals("deviance", family, solution, block) ** 2
            return float(each[block.total_weights > 0].sum())

        return self.figure("deviance", lambda: self.frame.rows.reduce(squares))

    @property
    def null_deviance(self) -> float:
        return self._of_null_model("null_deviance")

    @property
    def llnull(self) -> float:
        return self._of_null_model("llnull")

    def _of_null_model(self, name: str) -> float:
        """NaN under REML, which cannot compare fixed effects; and if it has no estimate, which must not stop a save."""
        if name not in self.figures and not self.components.reml:
            with suppress(GlmliteError):
                self.null_model()
        return self.figures.setdefault(name, np.nan)

    def null_model(self) -> Self:
        """That has the intercept, the offset and the same random effects, and is fitted by the same method."""
        with self.computing("Fitting the null model"):
            null = self.refit(str(self.expanded.with_terms(())), self.same_method)
            self.figures.update(null_deviance=null.deviance, llnull=null.llf)
        return null

    @property
    def design_root(self) -> DesignRoot:
        """A linear model's F tests need it."""
        figures: dict[str, Any] = self.figures
        if "design_triangle" not in figures:
            with self.computing("Testing"):
                triangle, levels = DesignRoot.of(self.frame.layout, self.frame.rows)
            figures |= {"design_triangle": triangle} | ({} if levels is None else {"design_levels": levels})
        return DesignRoot(figures["design_triangle"], figures.get("design_levels"))

    def all_figures(self) -> dict[str, float]:
        if self.is_linear and self.kept:
            _ = self.design_root
        if self.kept:
            _ = self.unit_weight
        known = {"deviance": self.deviance, "llnull": self.llnull, "pearson_chi2": self.pearson_statistic()}
        return {**super().all_figures(), **known}

    def pearson_statistic(self) -> float:
        return self.figure("pearson_chi2", super().pearson_statistic)

    @property
    def assumptions(self) -> tuple[object, ...]:
        return self.kind, self.link if self.components.theta else self.family

    @property
    def assumptions_in_words(self) -> str:
        return (
            f"mixed, {'negative binomial' if self.components.theta else self.family.description}, {self.link.name} link"
        )


def _unknown_spread(roots: tuple[Floats, ...], block: Block) -> Floats:
    """The standard deviation of Zb over the terms in which a row's group has no estimate."""
    loadings = (
        root.T @ own.columns * (own.codes == NO_EFFECT) for root, own in zip(roots, block.design.random, strict=True)
    )
    return np.asarray(np.linalg.norm(np.vstack(list(loadings)), axis=0))


def _in_no_group(block: Block) -> Block:
    random = tuple(own._replace(codes=np.full(len(block), NO_EFFECT)) for own in block.design.random)
    return replace(block, design=replace(block.design, random=random))


def _for_any_group(term: RandomTerm) -> RandomTerm:
    """A term that reads no groups from new rows."""
    from glmlite.fitting.marginal import AnyGroup

    return replace(term, grouping=AnyGroup((), (), np.empty((0, 0), dtype=np.intp)))
