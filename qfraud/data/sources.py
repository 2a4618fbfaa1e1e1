"""Opening a file, a directory of files or a data frame as a `Table`."""

import os
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from qfraud.data.columns import format_values, match_names
from qfraud.data.io.delimited import DelimitedTable
from qfraud.data.io.table import ROW_NUMBER, FrameTable, Table, deduplicate_names, make_read_error
from qfraud.errors import InputError
from qfraud.utils.files import TABLE_SUFFIXES
from qfraud.utils.frames import get_column_names, is_frame, to_polars

SAMPLE = Path(__file__).with_name("sample") / "ulb.parquet"
# Summed over the files of a directory. An open file holds about 20 kB per column.
_MAX_CACHED_COLUMN_COUNT = 5_000


def open_table(source: Any) -> Table:
    """Open a data source.

    Args:
        source: File or directory path, list of paths, data frame, or None for the bundled sample.

    Returns:
        The unparsed table.

    Raises:
        InputError: The source does not exist, is malformed or has an unsupported type.
    """
    if isinstance(source, Table):
        return source
    if source is None:
        return FrameTable(pl.scan_parquet(SAMPLE, glob=False), "The bundled sample")
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return FrameTable(source.lazy(), "The table")
    if is_frame(source):
        source = _reset_named_index(source)
        names = deduplicate_names(list(map(str, get_column_names(source))), "The table")
        return FrameTable(to_polars(source, names).lazy(), "The table")
    if isinstance(source, list | tuple) and source and all(isinstance(p, str | os.PathLike) for p in source):
        return MultiFileTable([Path(path) for path in source], f"{source[0]} and the files with it")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path or a data frame with column names, not {type(source).__name__}.")
    path = Path(source)
    return MultiFileTable(list_data_files(path), str(path)) if path.is_dir() else _open_file(path)


def list_data_files(source: str | os.PathLike[str]) -> list[Path]:
    """List the data files of a source.

    Args:
        source: Directory to search recursively, or a file.

    Returns:
        The files sorted by path; `[source]` for a file.

    Raises:
        InputError: The directory contains no data file.
    """
    directory = Path(source)
    if not directory.is_dir():
        return [directory]
    paths = [
        path
        for path in sorted(directory.rglob("*"))
        if path.name.lower().endswith(TABLE_SUFFIXES)
        and path.is_file()
        and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(directory).parts)
    ]
    if not paths:
        raise InputError(
            f"The directory {directory} contains no file that ends in {', '.join(TABLE_SUFFIXES)}."
        )
    return paths


class MultiFileTable(Table):
    """The concatenation of files with the same columns.

    Args:
        paths: Files in order.
        name: Source name, for messages.
    """

    def __init__(self, paths: list[Path], name: str) -> None:
        first = _open_file(paths[0])
        self.name, self.names, self.separator = name, first.names, first.separator
        self._paths, self._row_offsets = paths, [0] * (len(paths) + 1)
        self._opened_count, self._cached_parts = 0, dict[int, Table]()

    def iter_blocks(self, names: Sequence[str], float_names: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        for index, path in enumerate(self._paths):
            part, offset = self._open_part(index), self._row_offsets[index]
            source_names = match_names(self.names, part.names)
            if missing := [name for name in names if name not in source_names]:
                raise InputError(f"{path} lacks columns that {self._paths[0]} has: {format_values(missing)}.")
            self._opened_count, last_row_number = max(self._opened_count, index + 1), offset
            for block in part.iter_blocks(
                [source_names[name] for name in names], [source_names[name] for name in float_names]
            ):
                block.columns = [*names, ROW_NUMBER]
                row_numbers = block.drop_in_place(ROW_NUMBER).cast(pl.Int64) + offset
                last_row_number = row_numbers[-1]
                yield block.hstack([row_numbers])
            self._row_offsets[index + 1] = last_row_number

    def iter_parts(self) -> Iterator[Table]:
        return map(self._open_part, range(len(self._paths)))

    def locate_row(self, row: int) -> tuple[int, int]:
        index = bisect_right(self._row_offsets, row - 1, hi=self._opened_count) - 1
        return index, row - self._row_offsets[index]

    def describe_row(self, row: int) -> str:
        index, row_number = self.locate_row(row)
        return f"{self._paths[index]}, row {row_number}"

    def _open_part(self, index: int) -> Table:
        """Open a file. Text files are cached, because layout detection costs as much as a short read."""
        part = self._cached_parts.get(index) or _open_file(self._paths[index])
        if isinstance(part, DelimitedTable) and index * len(self.names) < _MAX_CACHED_COLUMN_COUNT:
            self._cached_parts[index] = part
        return part


def _reset_named_index(frame: Any) -> Any:
    """Convert the named levels of a pandas index, and an index of timestamps, to columns."""
    if not hasattr(frame, "iloc"):
        return frame
    if frame.index.names == [None] and frame.index.dtype.kind == "M":
        frame = frame.rename_axis("timestamp")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _open_file(path: Path) -> Table:
    """Open a file with the reader that its magic number selects."""
    if not path.is_file():
        problem = "is a pipe or device; save its content to a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from qfraud.data.io.workbook import WorkbookTable

        return WorkbookTable(path)
    if magic != b"PAR1":
        return DelimitedTable(path, gzipped=magic.startswith(b"\x1f\x8b"))
    try:
        return FrameTable(pl.scan_parquet(path.resolve(), glob=False), str(path))
    except pl.exceptions.PolarsError as error:
        raise make_read_error(str(path), error) from error
