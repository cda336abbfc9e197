"""What `fit_choice` is told of random tastes, and where these are in a design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from glmlite.arguments import generator_of, require_count
from glmlite.arrays import Ints
from glmlite.errors import DataError, GlmliteError, LimitError, listing, suggestion, type_name
from glmlite.fitting.estimates import Estimates
from glmlite.limits import MOST_DRAWS_OF_TASTES, MOST_TASTES
from glmlite.models.choice.mixed.tastes import DISTRIBUTIONS, Tastes
from glmlite.refusals import require_choice

_SIGNS = {name: sign for sign, name in DISTRIBUTIONS.items()}
# Within so many standard errors of zero, the conditional logit leaves a lognormal taste's sign in doubt.
_CLEAR = 2.0


@dataclass(frozen=True, eq=False)
class Mixing:
    """The settings of a mixed logit. With nothing `random`, it is a conditional one."""

    random: Mapping[str, str] | None = None
    correlated: bool = False
    panel: str | None = None
    draws: int | None = None
    rng: int = 0
    is_inherited: bool = False
    """Whether `random` came from an earlier fit, and so may name terms that the formula no longer has."""

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """With some of a user's arguments, which are checked."""
        own = {name: changes[name] for name in ("random", "correlated", "panel", "draws") if name in changes}
        if "rng" in changes:
            own["rng"] = int(generator_of(changes["rng"]).integers(2**32))
        mixing = replace(self, **own, is_inherited="random" not in changes)
        if not isinstance(mixing.random, Mapping | None):
            raise GlmliteError("random must be a dict such as {'time': 'normal', 'cost': 'lognormal'}.")
        for name, distribution in (mixing.random or {}).items():
            if not (isinstance(distribution, str) and distribution in ("lognormal", *_SIGNS)):
                raise GlmliteError(
                    f"random gives {name!r} the distribution {distribution!r}, which is not known. Use 'normal' or "
                    "'lognormal', for mlogit's 'n' and 'ln'; or 'positive lognormal' or 'negative lognormal'."
                )
            if not isinstance(name, str):
                raise GlmliteError(f"random must name coefficients or terms, as in {{'time': 'normal'}}, not {name!r}.")
        require_choice("correlated", mixing.correlated, [False, True])
        if not isinstance(mixing.panel, str | None):
            raise GlmliteError(
                f"panel must be the name of the column that names the people, not {type_name(mixing.panel)}."
            )
        if mixing.draws is not None:
            require_count("draws", mixing.draws, 16, MOST_DRAWS_OF_TASTES)
        if mixing.random:
            return replace(mixing, random=dict(mixing.random), draws=mixing.draws and int(mixing.draws))
        if idle := [name for name in ("correlated", "panel", "draws") if own.get(name)]:
            raise GlmliteError(
                f"{idle[0]}= is for random tastes. Name some, as in random={{'time': 'normal'}}. For a conditional "
                "logit of repeated choices, pass the person as cluster=."
            )
        return replace(mixing, correlated=False, panel=None, draws=None)

    def placed(self, plain: Estimates) -> tuple[Tastes, list[str]]:
        """The tastes among a conditional logit's coefficients, and notices of any whose sign is in doubt."""
        chosen: dict[int, str] = {}
        # A coefficient's own name overrules its term's.
        for name, distribution in sorted((self.random or {}).items(), key=lambda own: own[0] in plain.names):
            chosen |= dict.fromkeys(self._columns(plain, name).tolist(), distribution)
        columns = np.array(sorted(chosen), dtype=np.intp)
        if len(columns) > MOST_TASTES:
            raise LimitError(f"random names {len(columns):,} coefficients, and the limit is {MOST_TASTES}. Name fewer.")
        if lost := [plain.names[at] for at in columns if not np.isfinite(plain.values[at])]:
            raise DataError(
                f"{listing(lost)} is aliased or infinite even in the conditional logit, so it cannot have a random "
                "taste. Leave it out of random=, which shows why."
            )
        signs = np.array([_SIGNS.get(chosen[at], np.copysign(1.0, plain.values[at])) for at in columns])
        notices = [
            f"The data leave the sign of the lognormal taste for {plain.names[at]} in doubt, and it is taken as "
            f"{DISTRIBUTIONS[sign].split()[0]}. Say 'positive lognormal' or 'negative lognormal', or make it 'normal'."
            for at, sign in zip(columns, signs, strict=True)
            if chosen[at] == "lognormal" and not abs(plain.statistics[at]) > _CLEAR
        ]
        return Tastes(len(plain.names), columns, signs, self.correlated), notices

    def _columns(self, plain: Estimates, name: str) -> Ints:
        if (columns := plain.columns_named(name)) is not None:
            return columns
        if self.is_inherited:
            return np.empty(0, dtype=np.intp)
        known = dict.fromkeys([*plain.terms, *plain.names])
        raise GlmliteError(
            f"random names {name!r}, which is not a coefficient or a term.{suggestion(name, known)} They are "
            f"{listing(known, 12)}."
        )
