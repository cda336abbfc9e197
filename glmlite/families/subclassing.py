"""What a user's subclass of a family or a link may change."""

from glmlite.errors import GlmliteError, listing


def refuse_new_formulas(subclass: type, root: type, *formulas: str) -> None:
    """Refuse new `formulas` in a subclass of a built-in class, whose shortcuts would go on using the old ones."""
    parent = next(base for base in subclass.__mro__ if base.__module__.startswith("glmlite."))
    changed = [name for name in formulas if getattr(subclass, name) is not getattr(parent, name)]
    if changed and parent is not root:
        raise GlmliteError(
            f"{subclass.__name__} redefines {listing(changed, quote=False)}, but {parent.__name__} computes with "
            f"shortcuts for its own. Subclass gl.{root.__name__} instead, and define {listing(formulas, quote=False)}."
        )
