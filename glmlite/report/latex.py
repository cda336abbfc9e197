"""Text as LaTeX."""

from glmlite.errors import visible

_ESCAPES = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # The default font has other glyphs in the places of these three.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def latex_text(text: str) -> str:
    """What LaTeX typesets as `text` in a table's cell."""
    escaped = visible(text).translate(_ESCAPES)
    # The command that ends the row before would take a level such as [0,5) for its option.
    return f"{{}}{escaped}" if escaped.lstrip().startswith(("[", "*")) else escaped
