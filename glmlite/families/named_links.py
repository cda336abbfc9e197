"""Links by R's names."""

from glmlite.errors import GlmliteError, suggestion
from glmlite.families.distribution_links import Cauchit, CLogLog, Logit, LogLog, Probit
from glmlite.families.links import Identity, Inverse, InverseSquared, Link, Log, Sqrt

_NAMED = (Logit, Probit, Cauchit, CLogLog, LogLog, Identity, Log, Inverse, InverseSquared, Sqrt)
LINKS: dict[str, Link] = {link.name: link for link in (kind() for kind in _NAMED)}


def as_link(link: str | Link | type[Link]) -> Link:
    """The link that a name, a class or an instance stands for."""
    if isinstance(link, type) and issubclass(link, Link):
        return link()
    if isinstance(link, Link):
        return link
    if (name := str(link).lower().replace(" ", "")) in LINKS:
        return LINKS[name]
    raise GlmliteError(
        f"link={link!r} is not known.{suggestion(str(link), LINKS)} "
        f"Use one of {', '.join(LINKS)}, or a Link such as gl.CDFLink(scipy.stats.t(4))."
    )
