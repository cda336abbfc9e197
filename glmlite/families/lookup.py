"""Families by R's names."""

import inspect
import re
from functools import lru_cache

from glmlite.errors import GlmliteError, suggestion, type_name
from glmlite.families.base import Family
from glmlite.families.binomial import Binomial, QuasiBinomial
from glmlite.families.continuous import Gamma, Gaussian, InverseGaussian
from glmlite.families.counts import NegativeBinomial, Poisson, QuasiPoisson
from glmlite.families.distribution_links import LINKS
from glmlite.families.links import Link
from glmlite.families.quasi import Quasi, Tweedie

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

_OTHER_FITS = {"multinomial": "fit_multinomial", "ordinal": "fit_ordinal", "cumulative": "fit_ordinal"}

# As pasted from R: binomial, binomial(), binomial(probit) or binomial(link = "probit").
_R_CALL = re.compile(r"""\s*([\w.]+)\s*(?:\(\s*(?:link\s*=\s*)?["']?([\w/^]*)["']?\s*\))?\s*""")
# A first argument that is a number, as in negative.binomial(2) or tweedie(var.power = 1.5), is not a link.
_R_PARAMETER = re.compile(r"\s*[\w.]+\s*\(\s*(?:[\w.]+\s*=\s*)?(\d*\.?\d+(?:e[-+]?\d+)?)\s*[,)].*")


def as_family(family: str | Family | type[Family], link: str | Link | None = None) -> Family:
    """The family that a name, a class or an instance stands for, with `link` if one is given."""
    if isinstance(family, type) and issubclass(family, Family):
        if inspect.isabstract(family):
            raise GlmliteError(f"{family.__name__} must define variance and unit_deviance to be used as a family.")
        family = family()
    if isinstance(family, str):
        # Families by name are shared, so that a small fit does not pay again for their cached properties.
        family, link = (_by_name(family, link), None) if isinstance(link, str) else (_by_name(family), link)
    if not isinstance(family, Family):
        raise GlmliteError(
            f"The family must be a name, such as 'binomial', or a glmlite Family, not {type_name(family)}. "
            "It comes after the data, as in gl.fit(formula, data, family)."
        )
    return family if link is None else family.with_link(link)


@lru_cache(maxsize=32)
def _by_name(name: str, link: str | None = None) -> Family:
    if given := _R_PARAMETER.fullmatch(name):
        raise GlmliteError(
            f"family={name!r} has the parameter {given[1]}, which a name cannot hold. Pass a family, such as "
            f"gl.NegativeBinomial(theta={given[1]}) or gl.Tweedie(power={given[1]})."
        )
    call = _R_CALL.fullmatch(name)
    if call and (kind := FAMILIES.get(call[1].lower().replace("_", "."))):
        return kind(link=call[2] or None if link is None else link)
    if name.lower() in _OTHER_FITS:
        raise GlmliteError(f"family={name!r} is not a GLM family. Use gl.{_OTHER_FITS[name.lower()]}(formula, data).")
    if name.lower() in LINKS:
        raise GlmliteError(f"family={name!r} names a link. Pass link={name!r}, and one of {', '.join(FAMILIES)}.")
    raise GlmliteError(
        f"family={name!r} is not known.{suggestion(name, FAMILIES)} "
        f"Use one of {', '.join(FAMILIES)}, or a glmlite Family."
    )
