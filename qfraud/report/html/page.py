"""Rendering of a self-contained HTML page."""

import base64
import io
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from qfraud.evaluation.review import get_versions
from qfraud.report.plots import STYLE, Plot
from qfraud.report.tables.results import Summary
from qfraud.report.tables.table import ResultTable
from qfraud.utils.files import PathLike, atomic_write

#: Longer text cells wrap; numeric cells never do.
_MAX_WORD_LENGTH = 14
_CELL_PADDING = 2


@dataclass(frozen=True)
class Headline:
    """A key value at the top of the page.

    Attributes:
        label: The value's name, such as "Frauds caught".
        value: The formatted value, such as "80 of 98".
        detail: Secondary text, such as "XGBoost: 79".
    """

    label: str
    value: str
    detail: str = ""


class _ColumnWidth(NamedTuple):
    """A column's widths in characters, including its padding."""

    minimum: int
    preferred: int


def write_report(
    path: PathLike,
    title: str,
    sections: Sequence[ResultTable | Plot],
    headlines: Sequence[Headline] = (),
    introduction: str = "",
) -> None:
    """Write an HTML page, with all text escaped and the package versions in the footer.

    Args:
        path: The output file.
        title: The page's title.
        sections: Tables and plots, in order. Adjacent plots share a row if the window is wide enough.
        headlines: Key values, shown first.
        introduction: A paragraph shown after the headlines.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("qfraud.report.html", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    section_groups = [
        (is_plot, list(group))
        for is_plot, group in itertools.groupby(sections, lambda section: isinstance(section, Plot))
    ]
    tables = [section for section in sections if isinstance(section, ResultTable)]
    page = environment.get_template("page.html").render(
        title=title,
        headlines=headlines,
        introduction=introduction,
        section_groups=section_groups,
        measure_columns=_measure_columns,
        max_word_length=_MAX_WORD_LENGTH,
        min_widths=sorted({sum(width.minimum for width in _measure_columns(table)) for table in tables}),
        to_data_uri=_to_data_uri,
        versions=get_versions(),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def format_title(subject: str, summary: Summary) -> str:
    """Format a page's title.

    Args:
        subject: The model or the analysis.
        summary: A command's JSON object.

    Returns:
        `subject`, followed by the data source if it is known.
    """
    source = summary["data"].get("source")
    return f"{subject} on {source}" if source else subject


def _measure_columns(table: ResultTable) -> list[_ColumnWidth]:
    """Return each column's width with wrapped text, and without."""
    widths, is_numeric = [], table.find_numeric_columns()
    for index, cells in enumerate(zip(*table.format_cells(), strict=True)):
        title_words = table.header[index].split() if table.header else []
        title_length, length = max(map(len, title_words), default=0), max(map(len, cells))
        minimum = length if is_numeric[index] else min(length, _MAX_WORD_LENGTH)
        widths.append(
            _ColumnWidth(*(max(width, title_length) + _CELL_PADDING for width in (minimum, length)))
        )
    return widths


def _to_data_uri(figure: Figure) -> str:
    """Encode a figure as an SVG data URI. In an `img` element it cannot run scripts or share element ids."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser renders the text in its own fonts
        figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
