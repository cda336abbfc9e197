"""R's C(f, contr.sum) and C(f, base = 2), and patsy's C(x, Treatment(reference="b"), levels=[...])."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmlite.data.values import Factor, Matrix
from glmlite.formula.contrasts import Contrast, Leading, default_contrast
from glmlite.formula.expression import Apply, Expression
from glmlite.formula.functions.factors import bind_factor
from glmlite.formula.functions.registry import Site
from glmlite.formula.parser import PYTHON_ADVICE, Call, Literal, Name, Node
from glmlite.limits import MOST_COLUMNS

_KEYWORDS = {"contr", "contrast", "how.many", "levels", "base"}


@dataclass(frozen=True)
class Contrasted:
    """Reads a call of C. Its contrast is syntax and not a value, so it binds its own arguments."""

    site: Site
    bind: Callable[[Node], Expression]
    names: Mapping[str, Any]
    """The caller's variables."""

    def read(self, call: Call) -> tuple[Expression, Any]:
        """The factor, and the request for its coding, which is None for the default."""
        site, sample = self.site, self.site.sample
        positional = [argument for keyword, argument in call.arguments if not keyword]
        named = {keyword: argument for keyword, argument in call.arguments if keyword}
        if not 1 <= len(positional) <= 3 or set(named) - _KEYWORDS:
            raise site.error("C takes a variable, then a contrast such as contr.sum or Treatment(reference='b').")
        contrast = positional[1] if len(positional) > 1 else named.get("contr") or named.get("contrast")
        how_many = positional[2] if len(positional) > 2 else named.get("how.many")
        request = self._request(contrast, named.get("base")) if contrast or "base" in named else None
        factor = bind_factor(site, self.bind(positional[0]), self.bind(named["levels"]) if "levels" in named else None)
        if how_many:
            if request is None:
                request = default_contrast(sample.levels(factor).ordered)
            request = Leading(request, sample.whole(self.bind(how_many), "how.many", 1, MOST_COLUMNS))
        return replace(factor, label=call.text) if isinstance(factor, Apply) else factor, request

    def _request(self, node: Node | None, base: Node | None) -> Any:
        """A matrix, or a `Contrast`."""
        match node:
            case Name(name=name) if np.ndim(self.names.get(name, 0)) == 2:
                return self.names[name]
            case Call(function="cbind" | "c"):
                value = self.site.sample.constant(self.bind(node))
                return value.columns.T if isinstance(value, Matrix) else value
            case Call(function=name):
                arguments = [argument for _, argument in node.arguments]
                if name[0].isupper() and "::" not in name and arguments:
                    return self._as_patsy(name, arguments)
                return self._as_r(name, arguments, base)
        return self._as_r(node.text.strip('"') if node else "treatment", [], base)

    def _as_patsy(self, name: str, arguments: list[Node]) -> Contrast:
        site, sample = self.site, self.site.sample
        contrast = Contrast.named(name, site.label)
        if name != "Treatment" or len(arguments) > 1:
            raise site.error(f"{name} takes no such argument here. Pass a matrix in contrasts=. {PYTHON_ADVICE}")
        reference = self.bind(arguments[0])
        number = None if isinstance(sample.constant(reference), Factor) else sample.number(reference)
        position = int(number) if number is not None and number % 1 == 0 else None
        return replace(contrast, reference="".join(sample.labels(reference)), position=position)

    def _as_r(self, name: str, arguments: list[Node], base: Node | None) -> Contrast:
        site = self.site
        contrast = Contrast.named(name, site.label)
        if len(arguments) > 1:
            if contrast.scheme != "treatment":
                raise site.error(f"{name} takes only the number of levels here. Pass a matrix in contrasts=.")
            base = arguments[1]
        position = site.sample.whole(self.bind(base), "base", 1, MOST_COLUMNS) - 1 if base else None
        return replace(contrast, position=position, numbered=bool(arguments) and isinstance(arguments[0], Literal))
