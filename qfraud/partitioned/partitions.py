"""Division of files into partitions that one task can read."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import polars as pl

from qfraud.data.columns import format_values, match_names
from qfraud.data.io.table import ROW_NUMBER, FrameTable, Table, concatenate_blocks, make_read_error
from qfraud.data.sources import list_data_files, open_table
from qfraud.errors import InputError
from qfraud.parallel import split_range
from qfraud.utils.files import PathLike

MAX_PARTITION_CELLS = 10_000_000
#: By default, a directory with more cells is read out of core.
MAX_MEMORY_CELLS = 30_000_000
#: Partitions in memory at a time without a cluster; polars uses all cores within each.
LOCAL_TASK_COUNT = 2
_MAX_PARQUET_FILE_CELLS, _MAX_TEXT_FILE_BYTES = 150_000_000, 4 * 2**30
_TEXT_BYTES_PER_CELL = 8


class Partition(Table):
    """A row range of a Parquet file, or a whole file of another format.

    Args:
        path: The file.
        first_table: The source's first file, whose column names all partitions use.
        row_range: The rows of a Parquet file; None for the whole file.
        file_index: The index of `path` among the source's files.
    """

    def __init__(
        self, path: Path, first_table: Table, row_range: slice | None = None, file_index: int = 0
    ) -> None:
        self.name, self.names, self.separator = str(path), first_table.names, first_table.separator
        self.path, self.row_range, self._first_table_name = path.resolve(), row_range, first_table.name
        self._file_index = file_index

    def locate_row(self, row: int) -> tuple[int, int]:
        """Locate a row as the table of the entire source does; see `Table` for the arguments."""
        return self._file_index, row

    def iter_blocks(self, names: Sequence[str], float_names: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Read the partition; see `Table` for the arguments."""
        if not self.path.exists():
            raise InputError(f"{self.path} was removed, or a worker cannot access it under that path.")
        table = open_table(self.path)
        name_map = match_names(self.names, table.names)
        if missing := [name for name in names if name not in name_map]:
            raise InputError(
                f"{self.name} lacks columns that {self._first_table_name} has: {format_values(missing)}."
            )
        file_names = [name_map[name] for name in names]
        frames = (
            table.iter_blocks(file_names, [name_map[name] for name in float_names])
            if self.row_range is None
            else [self._read_row_range(table.names, file_names, self.row_range)]
        )
        for frame in frames:
            frame.columns = [*names, ROW_NUMBER]
            yield frame

    def _read_row_range(self, header: list[str], names: list[str], row_range: slice) -> pl.DataFrame:
        """Read the columns `names` of a Parquet row range, with 1-based row numbers."""
        try:
            scan = pl.scan_parquet(self.path, glob=False)
            scan = scan.rename(dict(zip(scan.collect_schema(), header, strict=True)))
            scan = scan.slice(row_range.start, row_range.stop - row_range.start)
            scan = scan.with_row_index(ROW_NUMBER, row_range.start + 1)
            return scan.select(pl.selectors.by_name(*names, ROW_NUMBER)).collect()
        except pl.exceptions.PolarsError as error:
            raise make_read_error(self.name, error) from error


class GatheredTable(Table):
    """Unparsed rows from several partitions. An error message names a row's original file and number.

    Args:
        name: The source's name in messages.
        chunks: Pairs of a partition and rows read from it.
    """

    def __init__(self, name: str, chunks: Sequence[tuple[Partition, pl.DataFrame]]) -> None:
        self.name, self.names, self.separator = name, chunks[0][0].names, chunks[0][0].separator
        self._chunks = [(partition, frame) for partition, frame in chunks if len(frame)]

    def iter_blocks(self, names: Sequence[str], float_names: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Yield all rows as one block; see `Table` for the arguments."""
        if self._chunks:
            block = concatenate_blocks(frame[list(names)] for _, frame in self._chunks)
            yield block.with_columns(pl.int_range(len(block), eager=True).alias(ROW_NUMBER))

    def iter_parts(self) -> Iterator[Table]:
        """Yield the rows of each file as a table, since files may differ in their date order."""
        for name, chunks in groupby(self._chunks, lambda chunk: chunk[0].name):
            rows = concatenate_blocks(frame.drop(ROW_NUMBER) for _, frame in chunks)
            yield FrameTable(rows.lazy(), name)

    def describe_row(self, row: int) -> str:
        """Describe a row's location in its original file; see `Table` for the arguments."""
        for partition, frame in self._chunks:
            if row < len(frame):
                return partition.describe_row(frame[ROW_NUMBER][row])
            row -= len(frame)
        return self.name


def make_partitions(source: PathLike) -> list[Partition]:
    """Divide a file or a directory into partitions.

    Args:
        source: The file or directory.

    Returns:
        The partitions in row order.

    Raises:
        InputError: The source is unreadable or has no rows.
    """
    paths = list_data_files(source)
    first_table = open_table(paths[0])
    result = []
    for file_index, path in enumerate(paths):
        if (row_count := _count_parquet_rows(path)) is None:
            result.append(Partition(path, first_table, file_index=file_index))
        elif row_count:
            partition_count = math.ceil(row_count * len(first_table.names) / MAX_PARTITION_CELLS)
            row_ranges = split_range(row_count, math.ceil(row_count / partition_count))
            result += [Partition(path, first_table, row_range, file_index) for row_range in row_ranges]
    if not result:
        raise InputError(f"{source} has column names but no rows.")
    return result


def is_large(
    source: PathLike | None, rows_in_memory: int | None = None, test: PathLike | None = None
) -> bool:
    """Decide whether training data is read out of core.

    Args:
        source: A file or directory; None is the bundled sample.
        rows_in_memory: Row limit; by default it depends on the format and the column count.
        test: A separate test file or directory.

    Returns:
        Whether `source` or `test` exceeds the limit.
    """
    if source is None or not all(Path(path).exists() for path in (source, test or source)):
        return False
    return any(_exceeds_limit(Path(path), rows_in_memory) for path in filter(None, (source, test)))


def _exceeds_limit(source: Path, rows_in_memory: int | None) -> bool:
    """Compare the row count with the limit; that of a text file is estimated from its size."""
    paths = list_data_files(source)
    row_counts = [_count_parquet_rows(path) for path in paths]
    if rows_in_memory is None and not source.is_dir() and row_counts[0] is None:
        return source.stat().st_size > _MAX_TEXT_FILE_BYTES
    column_count = len(open_table(paths[0]).names)
    total_row_count = sum(
        path.stat().st_size / _TEXT_BYTES_PER_CELL / column_count if row_count is None else row_count
        for path, row_count in zip(paths, row_counts, strict=True)
    )
    max_cells = MAX_MEMORY_CELLS if source.is_dir() else _MAX_PARQUET_FILE_CELLS
    return total_row_count > (rows_in_memory or max_cells // column_count)


def _count_parquet_rows(path: Path) -> int | None:
    """Read the row count from a Parquet footer; None for another format."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if file.read(4) != b"PAR1":
            return None
    try:
        return pl.scan_parquet(path.resolve(), glob=False).select(pl.len()).collect().item()
    except pl.exceptions.PolarsError as error:
        raise make_read_error(str(path), error) from error
