"""Models of earlier format versions, brought up to the current one. Nothing else knows of these versions."""

from glmlite.saving.formulas import Plain


def _from_1_to_2(model: Plain) -> None:
    for node in model["expressions"]:
        if node["type"] == "caller's function":
            node["trial"] = None
        elif node["type"] == "function" and node["name"] == "learned levels":
            node["options"]["by_position"] = False
        elif node["type"] == "column" and node["name"] == f"<{node['label']}>":
            node.update(type="argument", name=node["label"])
    family = model.get("family", {})
    for piece, method in ((family, "variance"), (family.get("link") or model.get("link", {}), "link")):
        if "own" in piece:
            piece["values"] = {method: piece["values"]}


# For each earlier version, the step that changes its model, in place, into one of the next.
_STEPS = {1: _from_1_to_2}


def migrated(model: Plain, version: int) -> Plain:
    """A model of any version, as one of the current version."""
    for start, step in _STEPS.items():
        if version <= start:
            step(model)
    return model
