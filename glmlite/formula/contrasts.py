"""How a factor's levels become columns."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats
from glmlite.data.text import numbered
from glmlite.engine.machine import require_memory
from glmlite.errors import FormulaError, listing
from glmlite.formula.parser import PYTHON_ADVICE
from glmlite.formula.polynomials import learn_recurrence, orthonormal

_SCHEMES = {
    "treatment": "treatment",
    "sum": "sum",
    "helmert": "helmert",
    "poly": "poly",
    "sas": "SAS",
    "sdif": "sdif",
    "diff": "sdif",
}
# R's call with a number of levels, and for treatment contrasts the reference's.
_CALL = re.compile(r"([\w.:]+)\(\s*(?:n\s*=\s*)?(\d+)\s*(?:,\s*(?:base\s*=\s*)?(\d+)\s*)?\)")
# R's limit for contr.poly.
_MOST_POLYNOMIAL_LEVELS = 95


@dataclass(frozen=True, eq=False)
class Coding:
    """A factor's columns. The one for level i is an indicator, unless there is a `matrix`, levels × columns."""

    suffixes: tuple[str, ...]
    reference: int | None = None
    """Among indicators, the level that has none."""
    matrix: Floats | None = None

    def entries(self, codes: Any) -> Floats:
        """The columns for some rows, columns × rows."""
        if self.matrix is not None:
            return np.asarray(self.matrix.T.take(codes, axis=1))
        return np.asarray(self._indicated()[:, None] == codes, dtype=float)

    def _indicated(self) -> Any:
        if self.reference == 0:
            return np.arange(1, len(self.suffixes) + 1)
        levels = np.arange(len(self.suffixes))
        return levels if self.reference is None else levels + (levels >= self.reference)

    def sparse(self) -> Any:
        """Levels × columns."""
        if self.matrix is not None:
            return scipy.sparse.csr_array(self.matrix)
        width = len(self.suffixes)
        shape = (width + (self.reference is not None), width)
        return scipy.sparse.csr_array((np.ones(width), (self._indicated(), np.arange(width))), shape)


@dataclass(frozen=True, eq=False)
class Contrast:
    """A request for a coding, made before the levels are known."""

    scheme: str
    reference: str | None = None
    position: int | None = None
    """That of the reference, from 0, if no level has the label `reference`."""
    numbered: bool = False
    """Whether columns are named by their levels' numbers, where they would be by their labels."""

    @classmethod
    def named(cls, name: str, variable: str) -> "Contrast":
        scheme = _SCHEMES.get(name.lower().removeprefix("mass::").removeprefix("contr."))
        if scheme is None:
            known = ", ".join(f"contr.{scheme}" for scheme in dict.fromkeys(_SCHEMES.values()))
            # patsy's contrasts are classes.
            advice = f" {PYTHON_ADVICE}" if name[:1].isupper() and variable.startswith("C(") else ""
            raise FormulaError(
                f"The contrast {name!r} for {variable} is not known. Use one of {known}, or a matrix.{advice}"
            )
        return cls(scheme)

    def coding(self, variable: str, levels: tuple[str, ...]) -> Coding:
        count = len(levels)
        numbers = numbered(count)
        names = numbers if self.numbered else levels
        if self.scheme in ("treatment", "SAS"):
            base = self._base(variable, levels)
            return Coding(names[:base] + names[base + 1 :], base)
        what = f"contr.{self.scheme} for the {count:,} levels of {variable}"
        require_memory(8 * count**2, what, "Use treatment contrasts.")
        rows, columns = np.arange(count)[:, None], np.arange(1, count)
        if self.scheme == "sum":
            return Coding(numbers[:-1], matrix=(rows == columns - 1) - 1.0 * (rows == count - 1))
        if self.scheme == "helmert":
            return Coding(numbers[:-1], matrix=(rows == columns) * columns - 1.0 * (rows < columns))
        if self.scheme == "sdif":
            steps = tuple(f"{later}-{earlier}" for earlier, later in pairwise(names))
            return Coding(steps, matrix=columns / count - (rows < columns))
        return _polynomial(variable, count)

    def _base(self, variable: str, levels: tuple[str, ...]) -> int:
        if self.reference in levels:
            return levels.index(self.reference)
        position = self.position
        if position is None and not self.reference:
            position = -1 if self.scheme == "SAS" else 0
        if position is None or not -len(levels) <= position < len(levels):
            raise FormulaError(f"The reference level for {variable} must be one of {listing(levels)}.")
        return position % len(levels)


@dataclass(frozen=True, eq=False)
class Leading:
    """A request for only the first `count` columns of another."""

    request: Any
    count: int


def _polynomial(variable: str, count: int) -> Coding:
    scores = np.arange(count, dtype=float)
    recurrence = None
    if count <= _MOST_POLYNOMIAL_LEVELS:
        recurrence = learn_recurrence(lambda statistic: statistic(scores, np.ones(count)), count - 1)
    if recurrence is None:
        raise FormulaError(
            f"{variable} has {count} levels, too many for polynomial contrasts. "
            f"Use factor({variable}, ordered = FALSE)."
        )
    # The recurrence loses orthogonality at high degrees, and a QR decomposition restores it.
    orthogonal, triangle = np.linalg.qr(orthonormal(scores, recurrence).T)
    suffixes = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count)))
    return Coding(suffixes[: count - 1], matrix=(orthogonal * np.sign(triangle.diagonal()))[:, 1:])


def default_contrast(ordered: bool) -> str:
    """R's contrast for a factor for which none is asked."""
    return "poly" if ordered else "treatment"


def coding_for(request: Any, variable: str, levels: tuple[str, ...]) -> Coding:
    """The coding for a `Contrast`, the name of one, or a matrix with a row for each level."""
    if isinstance(request, Leading):
        whole = coding_for(request.request, variable, levels)
        return Coding(whole.suffixes[: request.count], matrix=whole.sparse()[:, : request.count].toarray())
    if isinstance(request, str):
        request = _written(request, variable, len(levels))
    if isinstance(request, Contrast):
        return request.coding(variable, levels)
    return _given_coding(request, variable, levels)


def _written(text: str, variable: str, count: int) -> Contrast:
    """A name such as ``contr.sum``, or a call such as ``contr.treatment(4, base = 2)``."""
    if not (call := _CALL.fullmatch(text.strip())):
        return Contrast.named(text, variable)
    name, size, base = call.groups()
    contrast = Contrast.named(name, variable)
    if int(size) != count:
        raise FormulaError(f"{text} is for {size} levels, and {variable} has {count} in the fit. Write {name!r} alone.")
    if base and not (contrast.scheme == "treatment" and 1 <= int(base) <= count):
        raise FormulaError(f"In {text}, only contr.treatment takes a base, which is a number from 1 to {count}.")
    return replace(contrast, position=int(base) - 1 if base else None, numbered=True)


def _given_coding(request: Any, variable: str, levels: tuple[str, ...]) -> Coding:
    if isinstance(request, pd.DataFrame) and set(levels) <= set(request.index.astype(str)):
        request = request.set_axis(request.index.astype(str)).loc[list(levels)]
    try:
        matrix = np.array(request, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != len(levels) or not matrix.size or not np.isfinite(matrix).all():
        raise FormulaError(
            f"The contrasts for {variable} must be a name such as 'contr.sum', or a matrix of numbers with a row "
            f"for each of its {len(levels)} levels."
        )
    width = len(levels) - 1
    if (lacking := width - matrix.shape[1]) > 0:
        # As R does, complete the matrix with columns orthogonal to it and to the constant.
        orthogonal = np.linalg.qr(np.c_[np.ones(len(levels)), matrix], mode="complete")[0]
        matrix = np.c_[matrix, orthogonal[:, -lacking:]]
    is_named = isinstance(request, pd.DataFrame) and not isinstance(request.columns, pd.RangeIndex)
    suffixes = (*map(str, request.columns), *[""] * lacking) if is_named else numbered(width)
    return Coding(suffixes[:width], matrix=matrix[:, :width])
