"""Families and links as plain data. One that the user wrote is saved as its class's name and a few of its values."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError
from glmlite.families import CDFLink, Family, Link, Power
from glmlite.families.counts import FittedNegativeBinomial
from glmlite.families.lookup import FAMILIES
from glmlite.families.named_links import LINKS

Piece = TypeVar("Piece", Family, Link)

_FAMILIES: dict[str, type[Family]] = {**FAMILIES, "fitted.negative.binomial": FittedNegativeBinomial}
_LINKS: dict[str, type[Link]] = {**{name: type(link) for name, link in LINKS.items()}, "power": Power}


def link_to(link: Link) -> dict[str, Any]:
    """A link as plain data."""
    if type(link) is CDFLink:
        options = link.options()
        if type(link.distribution.dist) is type(getattr(scipy.stats, options["name"], None)):
            return {"name": "distribution", "options": options}
    return _described(link, _LINKS)


def link_from(saved: dict[str, Any], given: Mapping[str, Any]) -> Link:
    """The inverse of `link_to`."""
    if "own" in saved:
        return _users(saved, given, Link)  # type: ignore[type-abstract]
    options = saved["options"]
    if saved["name"] != "distribution":
        return _LINKS[saved["name"]](**options)
    if not isinstance(distribution := getattr(scipy.stats, options["name"]), scipy.stats.rv_continuous):
        raise LookupError(f"no distribution {options['name']!r}")
    return CDFLink(distribution(*options["args"], **options["kwds"]))


def family_to(family: Family) -> dict[str, Any]:
    """A family, with its link, as plain data."""
    return {**_described(family, _FAMILIES), "link": link_to(family.link)}


def family_from(saved: dict[str, Any], given: Mapping[str, Any]) -> Family:
    """The inverse of `family_to`."""
    link = link_from(saved["link"], given)
    if "own" in saved:
        return _users(saved, given, Family).with_link(link)  # type: ignore[type-abstract]
    return _FAMILIES[saved["name"]](**saved["options"], link=link)


def _described(piece: Piece, known: Mapping[str, type[Piece]]) -> dict[str, Any]:
    names = [name for name, kind in known.items() if type(piece) is kind]
    if names:
        return {"name": names[0], "options": piece.options()}
    low, high = piece.mean_range
    start = low if np.isfinite(low) else min(0.0, high - 1)
    means = start + min(high - start, 1.0) * np.array([0.1, 0.4, 0.8])
    return {"own": type(piece).__name__, "means": means, "values": _values(piece, means)}


def _values(piece: Piece, means: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(piece.link(means) if isinstance(piece, Link) else piece.variance(means), dtype=float)


def _users(saved: dict[str, Any], given: Mapping[str, Any], kind: type[Piece]) -> Piece:
    """The user's own family or link, which must be given again and have the values that were saved."""
    name = saved["own"]
    noun = kind.__name__.lower()
    advice = f"Load it with functions={{{name!r}: {name}(...)}}, made as it was for the fit."
    if not isinstance(piece := given.get(name), kind):
        raise GlmliteError(f"The model has your own {noun} {name}, and a saved model holds no code. {advice}")
    if not np.allclose(_values(piece, saved["means"]), saved["values"], rtol=1e-6, atol=1e-12, equal_nan=True):
        raise GlmliteError(f"The {noun} given as {name} has other values than the one that was fitted. {advice}")
    return piece
