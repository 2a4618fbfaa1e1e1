"""The interface of unparsed tables, and detection of header and footer rows."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from qfraud.data.io.summary_rows import check_footer, check_totals
from qfraud.data.parsing.text import to_text
from qfraud.errors import InputError

MAX_COLUMNS = 10_000
HEAD_ROW_COUNT = 1_000
_HEAD_CELL_COUNT = 100_000
BLOCK_CELL_COUNT = 2_000_000
#: Name of the extra column in every block: the 1-based source row number, for error messages.
ROW_NUMBER = "\0row"

_NUMBER_PATTERN = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)


class Table:
    """Unparsed rows of a file, directory or data frame.

    Attributes:
        name: Source name, for messages.
        names: Unique column names.
        separator: Field separator of delimited text, which is evidence of its decimal mark.
        generated_names: Names that replace blank or duplicate header cells.
    """

    name: str
    names: list[str]
    separator: str | None = None
    generated_names: Collection[str] = ()

    def iter_blocks(self, names: Sequence[str], float_names: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Iterate over the rows in non-empty blocks of bounded size.

        Args:
            names: Columns to read.
            float_names: Columns that the reader may parse as floats.

        Yields:
            The requested columns and `ROW_NUMBER`.
        """
        raise NotImplementedError

    @property
    def head(self) -> pl.DataFrame:
        """The first rows, independent of the block size."""
        if self._head is None:
            raise InputError(f"{self.name} has column names but no rows.")
        return self._head

    @cached_property
    def _head(self) -> pl.DataFrame | None:
        head_blocks, count = [], 0
        max_row_count = min(HEAD_ROW_COUNT, max(100, _HEAD_CELL_COUNT // len(self.names)))
        for block in self._iter_head_blocks():
            head_blocks.append(block.head(max_row_count - count))
            if (count := count + len(head_blocks[-1])) == max_row_count:
                break
        return concatenate_blocks(head_blocks).rechunk() if head_blocks else None

    @cached_property
    def has_types(self) -> bool:
        """Whether the source stores numbers as such, so that its strings were declared to be text."""
        return self.separator is None and any(self.head[name].dtype.is_numeric() for name in self.names)

    def read_all(self) -> pl.DataFrame:
        """Read the entire table.

        Returns:
            All unparsed columns and `ROW_NUMBER`.
        """
        empty = self.head.clear()[[*self.names, ROW_NUMBER]]  # `head` raises if the table has no rows
        return concatenate_blocks([empty, *self.iter_blocks(self.names)])

    def describe_row(self, row: int) -> str:
        """Format a row's location for a message.

        Args:
            row: Value of the `ROW_NUMBER` column.

        Returns:
            The source name and the row number.
        """
        return f"{self.name}, row {row}"

    def locate_row(self, row: int) -> tuple[int, int]:
        """Find the file that a row was read from.

        Args:
            row: Value of the `ROW_NUMBER` column.

        Returns:
            The index of the file in its directory, and the row number within that file.
        """
        return 0, row

    def is_empty(self) -> bool:
        """Test for a table that has column names only.

        Returns:
            True if there is no row.
        """
        return self._head is None

    def iter_parts(self) -> Iterator[Table]:
        """Iterate over the files that the table concatenates.

        Yields:
            One table per file; the table itself if it has a single source.
        """
        yield self

    def _iter_head_blocks(self) -> Iterator[pl.DataFrame]:
        return self.iter_blocks(self.names)

    def _reject_summary_rows(self, blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Yield `blocks`, raising InputError at totals or a closing comment."""
        rows, row_numbers = None, pl.Series()

        def describe_row(index: int) -> str:
            return self.describe_row(row_numbers[index])

        for index, block in enumerate(blocks):
            rows = block.clone()
            row_numbers = rows.drop_in_place(ROW_NUMBER)
            check_totals(rows, describe_row, is_first_block=index == 0)
            yield block
        if rows is not None and rows.width:
            check_footer(rows, describe_row)


class FrameTable(Table):
    """A table backed by a lazy frame that supports slicing.

    Args:
        frame: In-memory frame or file scan.
        name: Source name, for messages.
        first_row_number: Row number of the first row.
    """

    def __init__(self, frame: pl.LazyFrame, name: str, first_row_number: int = 1) -> None:
        original_names = frame.collect_schema().names()
        self.name, self.names = name, deduplicate_names(original_names, name)
        self._frame, self._first_row_number = (
            frame.rename(dict(zip(original_names, self.names, strict=True))),
            first_row_number,
        )

    def iter_blocks(self, names: Sequence[str], float_names: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        row_count = max(HEAD_ROW_COUNT, BLOCK_CELL_COUNT // max(len(names), 8))
        return self._reject_summary_rows(self._iter_slices(names, row_count))

    def _iter_head_blocks(self) -> Iterator[pl.DataFrame]:
        return self._iter_slices(self.names, HEAD_ROW_COUNT)

    def _iter_slices(self, names: Sequence[str], row_count: int) -> Iterator[pl.DataFrame]:
        try:
            for start in range(0, self._frame.select(pl.len()).collect().item(), row_count):
                rows = self._frame.slice(start, row_count).with_row_index(
                    ROW_NUMBER, start + self._first_row_number
                )
                yield rows.select(pl.selectors.by_name(*names, ROW_NUMBER)).collect()
        except pl.exceptions.PolarsError as error:
            raise make_read_error(self.name, error) from error


def concatenate_blocks(blocks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate blocks whose files may store a column with different types.

    Args:
        blocks: Frames with the same column names.

    Returns:
        All rows. If a column's types have no common supertype, the columns whose types differ are strings.
    """
    frames = list(blocks)
    try:
        return pl.concat(frames, how="vertical_relaxed", rechunk=False)
    except pl.exceptions.SchemaError, pl.exceptions.InvalidOperationError:
        names = [
            name
            for name in frames[0].columns
            if name != ROW_NUMBER and len({frame[name].dtype for frame in frames}) > 1
        ]
        frames = [frame.with_columns(to_text(frame[name]) for name in names) for frame in frames]
        return pl.concat(frames, how="vertical_relaxed", rechunk=False)


def select_columns(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Select columns by literal name; `DataFrame.select` would interpret names as patterns.

    Args:
        frame: Input frame.
        names: Columns to select; may be empty.

    Returns:
        The selected columns.
    """
    return frame[list(names)] if names else pl.DataFrame()


def count_matches(texts: pl.DataFrame, *patterns: str) -> list[np.ndarray]:
    """Count regex matches per column. The columns are concatenated because a search has a high fixed cost.

    Args:
        texts: String columns.
        *patterns: Regular expressions.

    Returns:
        For each pattern, the matching cell count of each column.
    """
    if not texts.width:
        return [np.zeros(0, dtype=int) for _ in patterns]
    cells = pl.concat(texts.get_columns(), rechunk=True)
    match_masks = (cells.str.contains(pattern).fill_null(False).to_numpy() for pattern in patterns)
    return [matches.reshape(texts.width, -1).sum(axis=1) for matches in match_masks]


def make_read_error(name: str, error: BaseException) -> InputError:
    """Build the error for a file that its format's library cannot read.

    Args:
        name: Source name.
        error: The library's exception.

    Returns:
        The error to raise.
    """
    reason = str(error).partition("\n")[0]
    return InputError(f"{name} is corrupt or truncated ({reason!r}). Export or copy it again.")


def deduplicate_names(header: Sequence[str], source: str) -> list[str]:
    """Strip header cells and rename blank and duplicate ones as pandas does.

    A name such as `^a$` gets a trailing space, because polars' methods interpret it as a pattern.

    Args:
        header: Header cells.
        source: Source name, for the error message.

    Returns:
        Unique column names.

    Raises:
        InputError: There are more than `MAX_COLUMNS` columns.
    """
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    original_names = [cell.strip() or f"Unnamed: {index}" for index, cell in enumerate(header)]
    reserved, names = set(original_names), dict[str, None]()
    for name in original_names:
        unique, suffix = name, 0
        while unique in names or (suffix and unique in reserved):
            suffix += 1
            unique = f"{name}.{suffix}"
        names[unique] = None
    return [f"{name} " if name.startswith("^") and name.endswith("$") else name for name in names]


def restore_names(frame: pl.DataFrame) -> pl.DataFrame:
    """Remove the trailing spaces that `deduplicate_names` adds.

    Args:
        frame: Columns of a `Table`.

    Returns:
        The columns under their names in the source.
    """
    escaped_names = {
        name: name[:-1] for name in frame.columns if name.startswith("^") and name.endswith("$ ")
    }
    return frame.rename(escaped_names) if escaped_names else frame


def find_header_index(rows: Sequence[Sequence[str]], source: str) -> int:
    """Find the header row below any titles and comments.

    Args:
        rows: Cells of the first rows.
        source: Source name, for the error message.

    Returns:
        The index of the header in `rows`.

    Raises:
        InputError: The table is empty or has no header.
    """
    filled_counts = [len(row) - [*map(str.strip, row)].count("") for row in rows]
    if not any(filled_counts):
        raise InputError(f"{source} is empty. It needs a row of column names, then the rows.")
    typical_count = sorted(count for count in filled_counts if count)[sum(map(bool, filled_counts)) * 3 // 4]
    header_index = next(index for index, count in enumerate(filled_counts) if count > typical_count / 2)
    # A row of column group titles or a "key, value" comment can also be wide, but it has empty cells.
    for next_index in range(header_index + 1, len(rows)):
        is_full = filled_counts[header_index] + (not rows[header_index][0].strip()) >= typical_count
        if is_full or any(_NUMBER_PATTERN.fullmatch(cell.strip()) for cell in rows[next_index]):
            break
        if filled_counts[next_index] > filled_counts[header_index]:
            header_index = next_index
    numbers = [cell for cell in rows[header_index] if _NUMBER_PATTERN.fullmatch(cell.strip())]
    if len(numbers) > filled_counts[header_index] / 2 and not all(cell.strip().isdigit() for cell in numbers):
        raise InputError(f"{source}, row {header_index + 1}, contains numbers, not a header. Add one.")
    return header_index
