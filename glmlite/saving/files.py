"""The envelope of a saved model: strict JSON with a version and a checksum, written atomically."""

import hashlib
import json
import math
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from glmlite.errors import GlmliteError, type_name

FORMAT = "glmlite model"
VERSION = 2

_NOT_FINITE = {math.inf: "Infinity", -math.inf: "-Infinity"}
_ARRAY_TYPES = {"f": "float64", "i": "int64", "u": "uint64", "b": "bool"}


def write_document(content: Any, path: str | os.PathLike[str]) -> None:
    """Write beside the target and then rename, so that a failure leaves any older file whole."""
    model = _plain(content)
    document = {"format": FORMAT, "version": VERSION, "sha256": _checksum(model), "model": model}
    text = json.dumps(document, allow_nan=False)
    target = _as_path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise GlmliteError(f"Cannot save to {os.fspath(path)!r}. Name a file in a folder that exists.")
    draft = target.with_name(f".glmlite-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="ascii") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_document(path: str | os.PathLike[str]) -> tuple[Any, int]:
    """The content that `write_document` was given, still to be `revived`, and its format version."""
    content = _as_path(path).read_bytes()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise damaged(path, "it is not complete JSON") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise damaged(path, "it does not say that it holds a glmlite model")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise GlmliteError(
            f"{os.fspath(path)!r} is in format version {version}, from a later glmlite; this one reads up to version "
            f"{VERSION}. Upgrade glmlite."
        )
    if version not in range(1, VERSION + 1) or document.get("sha256") != _checksum(document.get("model")):
        raise damaged(path, "it has changed since it was saved")
    return document.get("model"), document["version"]


def revived(item: Any) -> Any:
    """The inverse of `_plain`."""
    if isinstance(item, list):
        return list(map(revived, item))
    if not isinstance(item, dict):
        return item
    if "$array" in item:
        return np.array(item["values"], dtype=item["$array"]).reshape(item["shape"])
    if "$number" in item:
        return float(item["$number"])
    return {key: revived(value) for key, value in item.items()}


def damaged(path: str | os.PathLike[str], why: str) -> GlmliteError:
    """The error for a file that is not a whole model."""
    return GlmliteError(
        f"{os.fspath(path)!r} is damaged, or is not a saved model: {why}. Restore it, or save it again."
    )


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise GlmliteError(f"path must be the name of a file, such as 'model.json', not {type_name(path)}.")
    return Path(path).expanduser()


def _checksum(model: Any) -> str:
    """Of the content, so that indenting the file or changing its line ends does no harm."""
    return hashlib.sha256(json.dumps(model, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _plain(item: Any) -> Any:
    """Arrays, and numbers that JSON lacks, become objects with a key that starts with $."""
    if isinstance(item, np.ndarray):
        values = list(map(_number, item.ravel().tolist()))
        return {"$array": _ARRAY_TYPES[item.dtype.kind], "shape": list(item.shape), "values": values}
    if isinstance(item, dict):
        return {key: _plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return list(map(_plain, item))
    item = item.item() if isinstance(item, np.generic) else item
    return {"$number": _number(item)} if isinstance(item, float) and not math.isfinite(item) else item


def _number(value: float) -> float | str:
    return value if math.isfinite(value) else _NOT_FINITE.get(value, "NaN")
