"""Atomic, streaming table output with spreadsheet formulas escaped."""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl
from isal import igzip

from qfraud.data.io.table import restore_names
from qfraud.data.parsing.formulas import escape_formulas
from qfraud.errors import InputError
from qfraud.utils.files import PathLike, atomic_write

WriteFunction = Callable[[pl.DataFrame], None]

_PARQUET_SUFFIXES = (".parquet", ".pq")
_DATETIME_FORMAT = "%Y-%m-%d %H:%M:%S%.f"
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt")


def write_table(path: PathLike, frame: pl.DataFrame, *, decimal_comma: bool = False) -> None:
    """Write one frame atomically, in the formats of `open_table_writer`.

    Args:
        path: Output file.
        frame: Rows to write.
        decimal_comma: In text formats, use decimal commas and the semicolon separator.
    """
    if Path(path).name.lower().endswith(_PARQUET_SUFFIXES):
        with atomic_write(path) as file, _translate_io_errors():
            restore_names(frame).write_parquet(file, compression_level=1)
        return
    with open_table_writer(path, decimal_comma=decimal_comma) as write:
        write(frame)


@contextmanager
def open_table_writer(path: PathLike, *, decimal_comma: bool = False) -> Iterator[WriteFunction]:
    """Open an output that replaces `path` only if the `with` block succeeds.

    In text formats, a cell that a spreadsheet would evaluate as a formula gets a leading apostrophe.

    Args:
        path: Output file. The suffix selects .parquet, .tsv or CSV (.csv, .txt or none); .gz compresses text.
        decimal_comma: In text formats, use decimal commas and the semicolon separator.

    Yields:
        A function that appends a frame.

    Raises:
        InputError: The format is not supported.
    """
    name = Path(path).name.lower()
    if not (name.endswith(_PARQUET_SUFFIXES) or Path(name.removesuffix(".gz")).suffix in _TEXT_SUFFIXES):
        raise InputError(f"Cannot write {path}: outputs are .csv, .tsv or .parquet. Excel opens .csv.")
    with atomic_write(path) as file, ExitStack() as stack:
        if name.endswith(_PARQUET_SUFFIXES):
            stack.enter_context(_translate_io_errors())
            yield stack.enter_context(_open_parquet_writer(file, Path(path).resolve().parent))
        else:
            stream: Any = (
                stack.enter_context(igzip.IGzipFile("", "wb", fileobj=file, mtime=0))
                if name.endswith(".gz")
                else file
            )
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ";" if decimal_comma else ","
            yield _make_text_writer(stream, separator, decimal_comma)


def _prepare_column(column: pl.Series) -> pl.Series:
    """Escape formulas, and write a timestamp's offset, which the common datetime format omits."""
    column = column.alias("")
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.to_string(f"{_DATETIME_FORMAT}%:z")
    return (
        escape_formulas(column.cast(pl.String))
        if column.dtype in (pl.String, pl.Categorical, pl.Enum)
        else column
    )


def _make_text_writer(file: IO[bytes], separator: str, decimal_comma: bool) -> WriteFunction:
    is_first_write = True

    def write(frame: pl.DataFrame) -> None:
        nonlocal is_first_write
        if nested := [
            column.name for column in frame if column.dtype.is_nested() or column.dtype == pl.Binary
        ]:
            raise InputError(f"Column {nested[0]!r} is nested or binary, which requires a .parquet output.")
        header = escape_formulas(pl.Series(restore_names(frame).columns, dtype=pl.String))
        frame = pl.DataFrame(dict(zip(header, map(_prepare_column, frame), strict=True)))
        for part in frame.iter_slices(50_000) if len(frame) else [frame]:
            text = io.BytesIO()
            part.write_csv(
                text,
                include_header=is_first_write,
                separator=separator,
                decimal_comma=decimal_comma,
                datetime_format=_DATETIME_FORMAT,
            )
            file.write(text.getbuffer())
            is_first_write = False

    return write


@contextmanager
def _open_parquet_writer(file: IO[bytes], directory: Path) -> Iterator[WriteFunction]:
    # polars cannot append to a Parquet file, so frames are spooled to disk and then streamed into it.
    with tempfile.TemporaryDirectory(prefix=".qfraud-", dir=directory) as spool_directory:
        parts: list[Path] = []

        def write(frame: pl.DataFrame) -> None:
            parts.append(Path(spool_directory, f"{len(parts)}.arrow"))
            restore_names(frame).write_ipc(parts[-1])

        yield write
        scans = [pl.scan_ipc(part, glob=False) for part in parts]
        pl.concat(scans or [pl.LazyFrame()], how="vertical_relaxed").sink_parquet(file)


@contextmanager
def _translate_io_errors() -> Iterator[None]:
    # polars reports a full disk as an error of its own.
    try:
        yield
    except pl.exceptions.ComputeError as error:
        raise OSError(str(error)) from error
