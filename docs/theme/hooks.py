"""Makes pages that are written for GitHub read the same on the site."""

import re


def on_page_content(html: str, **_: object) -> str:
    """Drop the backslash that GitHub needs before a bar in a table's code."""
    return re.sub(r"<td.*?</td>", lambda cell: cell[0].replace(r"\|", "|"), html)
