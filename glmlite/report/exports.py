"""The four exports, which every table, summary and test has under the same names."""

import os
from typing import Any

from glmlite.report.sections import Lines, Section


class Exported:
    """Something that exports as one or more tables. Each writer is imported when it is first used."""

    def _sections(self) -> list[Section]:
        raise NotImplementedError

    def _sections_with(self, heading: Lines, notes: Lines) -> list[Section]:
        sections = self._sections()
        sections[0] = sections[0].with_lines(heading, None)
        sections[-1] = sections[-1].with_lines(None, notes)
        return sections

    def to_latex(self, buf: Any = None, *, heading: Lines = None, notes: Lines = None, **options: Any) -> Any:
        r"""Write LaTeX that needs only the package booktabs.

        Parameters
        ----------
        buf : path or open file, optional
            The default is to return the text.
        heading, notes : str or list of str, optional
            Your own lines above and below the table, or ``""`` for none.
        **options
            Those of pandas' ``to_latex``. Labels and captions are escaped, unless ``escape=False``.
            ``longtable=True`` breaks a table over pages, and needs the package longtable too.

        Examples
        --------
        >>> print(gl.proportion(7, 20).test(0.6).to_latex(heading="", index=False))
        \begin{tabular}{rr}
        \toprule
        Successes & p\_value \\
        \midrule
        7 & 0.037 \\
        \bottomrule
        \end{tabular}
        """
        from glmlite.report.latex import latex_of

        encoding = options.pop("encoding", None)
        text = latex_of(self._sections_with(heading, notes), options)
        return _deliver(text, buf, encoding=encoding)

    def to_markdown(self, buf: Any = None, *, heading: Lines = None, notes: Lines = None, **options: Any) -> Any:
        """Write Markdown.

        Parameters
        ----------
        buf : path or open file, optional
            The default is to return the text.
        heading, notes : str or list of str, optional
            Your own lines above and below the table, or ``""`` for none.
        **options
            ``float_format``, and those of pandas' ``to_markdown``. Any but ``index``, ``floatfmt``, ``mode`` and a
            ``tablefmt`` of pipes need the package tabulate.

        Examples
        --------
        >>> print(gl.proportion(7, 20).test(0.6).to_markdown(heading="", index=False))
        | Successes | p_value |
        | --------: | ------: |
        |         7 |   0.037 |
        """
        from glmlite.report.markdown import markdown_of

        opening = {name: options.pop(name) for name in ("mode", "storage_options") if name in options}
        text = "\n\n".join(markdown_of(section, options) for section in self._sections_with(heading, notes))
        return _deliver(text if buf is None else f"{text}\n", buf, **opening)

    def to_html(self, buf: Any = None, *, heading: Lines = None, notes: Lines = None, **options: Any) -> Any:
        """Write HTML, which a browser or Word opens.

        Parameters
        ----------
        buf : path or open file, optional
            A path gets a whole document. The default is to return a part of one.
        heading, notes : str or list of str, optional
            Your own lines above and below the table, or ``""`` for none.
        **options
            Those of pandas' ``to_html``.

        Examples
        --------
        >>> gl.fit("low ~ smoke", gl.datasets.birthwt(), "binomial").summary().to_html("summary.html")
        """
        from glmlite.report.word import fragment, html_of, page

        encoding = options.pop("encoding", None) or "utf-8"
        sections = self._sections_with(heading, notes)
        body = "\n".join(html_of(section, options) for section in sections)
        if not isinstance(buf, str | os.PathLike):
            return _deliver(fragment(body), buf)
        return _deliver(page(body, next(iter(sections[0].margins.heading), "Table"), encoding), buf, encoding=encoding)

    def to_excel(
        self,
        excel_writer: Any,
        sheet_name: str = "Sheet1",
        *,
        heading: Lines = None,
        notes: Lines = None,
        **options: Any,
    ) -> None:
        """Write a spreadsheet, with the numbers at full precision. It needs openpyxl or xlsxwriter.

        Parameters
        ----------
        excel_writer : path, open file or pandas.ExcelWriter
        sheet_name : str, default "Sheet1"
        heading, notes : str or list of str, optional
            Your own lines above and below the table, or ``""`` for none.
        **options
            Those of pandas' ``to_excel``.

        Examples
        --------
        >>> gl.fit("low ~ smoke", gl.datasets.birthwt(), "binomial").summary().to_excel("summary.xlsx")
        """
        from glmlite.report.excel import write_report

        write_report(self._sections_with(heading, notes), excel_writer, sheet_name, options)


def _deliver(text: str, buf: Any, *, mode: str = "w", encoding: str | None = None, **opening: Any) -> str | None:
    """Return the text, or write it wherever pandas can."""
    from pandas.io.common import get_handle  # type: ignore[import-not-found]

    if buf is None:
        return text
    with get_handle(buf, mode, encoding=encoding or "utf-8", **opening) as opened:
        opened.handle.write(text)
    return None
