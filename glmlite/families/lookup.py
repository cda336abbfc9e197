"""Families by R's names, and as R's calls."""

import inspect
from functools import lru_cache
from typing import Any

from glmlite.errors import GlmliteError, suggestion, type_name
from glmlite.families.base import Family
from glmlite.families.binomial import Binomial, QuasiBinomial
from glmlite.families.continuous import Gamma, Gaussian, InverseGaussian
from glmlite.families.counts import NegativeBinomial, Poisson, QuasiPoisson
from glmlite.families.distribution_links import LINKS
from glmlite.families.links import Link
from glmlite.families.quasi import Quasi
from glmlite.families.r_calls import RCall, link_in, number, power_link
from glmlite.families.tweedie import USUAL_POWER, Tweedie

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse.gaussian": InverseGaussian,
    "quasibinomial": QuasiBinomial,
    "quasipoisson": QuasiPoisson,
    "quasi": Quasi,
    "negative.binomial": NegativeBinomial,
    "tweedie": Tweedie,
}

# mgcv's and glmmTMB's.
_OTHER_NAMES: dict[str, type[Family]] = {**dict.fromkeys(("nb", "negbin", "nbinom2"), NegativeBinomial), "tw": Tweedie}

_OTHER_FITS = {
    "multinomial": "fit_multinomial",
    **dict.fromkeys(("ordinal", "cumulative"), "fit_ordinal"),
    **dict.fromkeys(("beta", "beta_family", "betar"), "fit_beta"),
    **dict.fromkeys(("betabinomial", "beta_binomial", "beta.binomial"), "fit_beta_binomial"),
    **dict.fromkeys(("zip", "zinb", "zero_inflated_poisson", "zero_inflated_negbinomial"), "fit_zero_inflated"),
    **dict.fromkeys(("hurdle", "hurdle_poisson", "truncated_poisson", "truncated_nbinom2"), "fit_hurdle"),
}

_STATSMODELS_NAMES = {"inversegaussian": "inverse.gaussian", "negativebinomial": "negative.binomial"}


def as_family(family: str | Family | type[Family], link: str | Link | None = None) -> Family:
    """The family that R's code, a class or an instance stands for, with `link` in place of its own if one is given."""
    if isinstance(family, type) and issubclass(family, Family):
        if inspect.isabstract(family):
            raise GlmliteError(f"{family.__name__} must define variance and unit_deviance to be used as a family.")
        family = family()
    if isinstance(family, str):
        # Families by name are shared, so that a small fit does not pay again for their cached properties.
        family, link = (_by_name(family, link), None) if isinstance(link, str) else (_by_name(family), link)
    if not isinstance(family, Family):
        raise _not_a_family(family)
    return family if link is None else family.with_link(link_in(link) if isinstance(link, str) else link)


def kind_named(text: str) -> type[Family] | None:
    """The class of the family that some R code calls."""
    call = RCall.of(text)
    name = call.name.lower().replace("_", ".") if call else ""
    return _OTHER_NAMES.get(name) or FAMILIES.get(name)


@lru_cache(maxsize=32)
def _by_name(name: str, link: str | None = None) -> Family:
    if (call := RCall.of(name)) and (kind := kind_named(name)):
        family = _tweedie(call) if kind is Tweedie else _called(kind, call)
        return family if link is None else family.with_link(link_in(link))
    if name.lower() in _OTHER_FITS:
        raise GlmliteError(f"family={name!r} is not a GLM family. Use gl.{_OTHER_FITS[name.lower()]}(formula, data).")
    if name.lower() in LINKS:
        raise GlmliteError(f"family={name!r} names a link. Pass link={name!r}, and one of {', '.join(FAMILIES)}.")
    raise GlmliteError(
        f"family={name!r} is not known.{suggestion(call.name if call else name, FAMILIES)} "
        f"Use one of {', '.join(FAMILIES)}, or a glmlite Family."
    )


def _called(kind: type[Family], call: RCall) -> Family:
    parameters = {NegativeBinomial: ["theta", "link"], Quasi: ["link", "variance"]}.get(kind, ["link"])
    given: dict[str, Any] = dict(call.matched(parameters))
    # Unlike R's, this negative binomial needs no θ, so its one argument may be the link.
    if "link" not in given and given.get("theta", "").lower() in LINKS:
        given["link"] = given.pop("theta")
    if "theta" in given:
        given["theta"] = number(given["theta"], "theta")
    if "link" in given:
        given["link"] = link_in(given["link"])
    return kind(**given)


def _tweedie(call: RCall) -> Family:
    """statmod's, whose link is by default the canonical one; or Tweedie(power, link), as mgcv and glmlite write it."""
    if call.name.lower() == "tw" or call.package == "glmmTMB":
        # These estimate the power.
        return Tweedie(None, link_in(call.matched(["link"]).get("link", "log")))
    keywords = {keyword for keyword, _ in call.arguments}
    is_only_link = all(keyword == "link" or text.lower() in LINKS for keyword, text in call.arguments)
    is_statmods = call.package == "statmod" or any(own and own.startswith(("v", "link.", "link_")) for own in keywords)
    if not is_statmods and (call.name == "Tweedie" or keywords & {"p", "power"} or is_only_link):
        given = call.matched(["link", "power"] if is_only_link else ["power", "link"])
        text = given.get("power", str(USUAL_POWER))
        return Tweedie(None if text in ("None", "NULL") else number(text, "power"), link_in(given.get("link", "log")))
    given = call.matched(["var.power", "link.power"])
    variance = number(given.get("var.power", "0"), "var.power")
    if (link := given.get("link.power")) is None:
        return Tweedie(variance, power_link(1 - variance))
    return Tweedie(variance, link_in(link) if link.lower() in LINKS else power_link(number(link, "link.power")))


def _not_a_family(given: object) -> GlmliteError:
    kind = given if isinstance(given, type) else type(given)
    name = _STATSMODELS_NAMES.get(kind.__name__.lower(), kind.__name__.lower())
    if not (kind.__module__.startswith("statsmodels.") and name in FAMILIES):
        return GlmliteError(
            f"The family must be a name, such as 'binomial', or a glmlite Family, not {type_name(given)}. "
            "It comes after the data, as in gl.fit(formula, data, family)."
        )
    spelling = f"family={name!r}"
    if alpha := getattr(given, "alpha", None):
        spelling = f"family=gl.NegativeBinomial(theta={1 / alpha:g})"
    elif (power := getattr(given, "var_power", None)) is not None:
        spelling = f"family=gl.Tweedie(power={power:g})"
    link = getattr(given, "link", None)
    if (exponent := getattr(link, "power", None)) is not None:
        own = power_link(exponent).name
        spelling += f", link={own!r}" if own in LINKS else f", link=gl.Power({exponent:g})"
    elif (own := type(link).__name__.lower().replace("cauchy", "cauchit")) in LINKS:
        spelling += f", link={own!r}"
    return GlmliteError(f"The family is statsmodels' {kind.__name__}. Here it is written {spelling}.")
