"""Families and links as plain data. One that the user wrote is saved as its class's name and a few of its values."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError
from glmlite.families import CDFLink, Family, Link, Power
from glmlite.families.counts import FittedNegativeBinomial
from glmlite.families.distribution_links import LINKS
from glmlite.families.lookup import FAMILIES
from glmlite.families.subclassing import means_within
from glmlite.saving.functions import TOLERANCE

Piece = TypeVar("Piece", Family, Link)

_FAMILIES: dict[str, type[Family]] = {**FAMILIES, "fitted.negative.binomial": FittedNegativeBinomial}
_LINKS: dict[str, type[Link]] = {**{name: type(link) for name, link in LINKS.items()}, "power": Power}
_FAMILY_SETTINGS = ("fixed_dispersion", "likelihood_parameters", "takes_trials")
# Where one way of writing a family or a link gives 0, another may leave rounding, which no relative tolerance allows.
_NEAR_ZERO = 1e-12


def link_to(link: Link, means: tuple[float, float] = (0.0, 1.0)) -> dict[str, Any]:
    """A link as plain data. The model's `means` lie in this interval."""
    if type(link) is CDFLink:
        options = link.options()
        if type(link.distribution.dist) is type(getattr(scipy.stats, options["name"], None)):
            return {"name": "distribution", "options": options}
    return _described(link, _LINKS, means)


def link_from(saved: dict[str, Any], given: Mapping[str, Any]) -> Link:
    """The inverse of `link_to`."""
    if "own" in saved:
        return _users_own(saved, given, Link)  # type: ignore[type-abstract]
    options = saved["options"]
    if saved["name"] != "distribution":
        return _LINKS[saved["name"]](**options)
    if not isinstance(distribution := getattr(scipy.stats, options["name"]), scipy.stats.rv_continuous):
        raise LookupError(f"no distribution {options['name']!r}")
    return CDFLink(distribution(*options["args"], **options["kwds"]))


def family_to(family: Family) -> dict[str, Any]:
    """A family, with its link, as plain data."""
    return {**_described(family, _FAMILIES, family.means), "link": link_to(family.link, family.means)}


def family_from(saved: dict[str, Any], given: Mapping[str, Any]) -> Family:
    """The inverse of `family_to`."""
    link = link_from(saved["link"], given)
    if "own" in saved:
        return _users_own(saved, given, Family).with_link(link)  # type: ignore[type-abstract]
    return _FAMILIES[saved["name"]](**saved["options"], link=link)


def _described(piece: Piece, known: Mapping[str, type[Piece]], bounds: tuple[float, float]) -> dict[str, Any]:
    """A built-in one by its name and options, and the user's own by its values at some means within `bounds`."""
    names = [name for name, kind in known.items() if type(piece) is kind]
    if names:
        return {"name": names[0], "options": piece.options()}
    means = means_within(*bounds)
    return {"own": type(piece).__name__, "means": means, "values": _values(piece, means)}


def _values(piece: Piece, means: Floats) -> dict[str, Any]:
    """What defines a family or a link, by its name in the class."""
    with np.errstate(all="ignore"):
        if isinstance(piece, Link):
            eta = piece.link(means)
            found: dict[str, Any] = {"link": eta, "inverse": piece.inverse(eta), "slope": piece.slope(eta)}
        else:
            found = {"variance": piece.variance(means), "unit_deviance": piece.unit_deviance(np.roll(means, 1), means)}
            found |= {name: getattr(piece, name) for name in _FAMILY_SETTINGS}
    found["mean_range"] = piece.mean_range
    return {name: np.asarray(values, dtype=float) for name, values in found.items()}


def _users_own(saved: dict[str, Any], given: Mapping[str, Any], kind: type[Piece]) -> Piece:
    """The user's own family or link, which must be given again and have the values that were saved."""
    name = saved["own"]
    noun = kind.__name__.lower()
    advice = f"Load it with functions={{{name!r}: {name}(...)}}, made as it was for the fit."
    if not isinstance(piece := given.get(name), kind):
        raise GlmliteError(f"The model has your own {noun} {name}, and a saved model holds no code. {advice}")
    found = _values(piece, saved["means"])
    for part, values in saved["values"].items():
        if not np.allclose(found[part], values, rtol=TOLERANCE, atol=_NEAR_ZERO, equal_nan=True):
            raise GlmliteError(
                f"The {noun} given as {name} has other values for {part} than the one that was fitted. {advice}"
            )
    return piece
