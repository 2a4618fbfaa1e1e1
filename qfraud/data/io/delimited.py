"""Streaming reader for CSV and TSV files, plain or gzipped."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from isal import igzip, isal_zlib

from qfraud.data.io.table import (
    ROW_NUMBER,
    Table,
    deduplicate_names,
    find_header_index,
    make_read_error,
)
from qfraud.data.parsing.formulas import unescape_formulas
from qfraud.data.parsing.numbers import DECIMAL_POINT_PATTERN
from qfraud.errors import InputError

BLOCK_BYTES = 4 << 20
_HEAD_BYTES = 1 << 18
_LAYOUT_LINE_COUNT = 100
_MAX_PROJECTED_FRACTION = 0.75
_MARKUP_PATTERN = re.compile(rb'\s*(<(\?xml|!doctype|html|table)|(\[\s*)?\{\s*")', re.IGNORECASE)
_SEPARATORS = ",;\t|"


class DelimitedTable(Table):
    """A table in delimited UTF-8 text.

    polars parses well-formed chunks. A chunk with blank lines, stray quotes or ragged rows falls back to
    the `csv` module, which reports the number of a malformed row.

    Args:
        path: File to read.
        gzipped: Whether the file is gzip-compressed.
    """

    def __init__(self, path: Path, *, gzipped: bool) -> None:
        self.name, self._path, self._gzipped = str(path), path, gzipped
        with self._open_file() as file:
            head_bytes = file.read(_HEAD_BYTES)
            self._line_end = b"\r" if head_bytes.count(b"\r") > 2 * head_bytes.count(b"\n") else b"\n"
            head_bytes += b"".join(self._read_to_line_end(file) for _ in range(3))
        bom_length = len(codecs.BOM_UTF8) * head_bytes.startswith(codecs.BOM_UTF8)
        if _MARKUP_PATTERN.match(head_bytes, bom_length):
            raise InputError(f"{path} contains HTML, XML or JSON. Save it as CSV, xlsx or Parquet.")
        lines = list(islice(self._decode_lines(head_bytes[bom_length:], 1), _LAYOUT_LINE_COUNT))
        text = "".join(lines)
        separators = [separator for separator in _SEPARATORS if separator in text or separator == ","]
        candidates = {separator: _parse_records(lines, separator) for separator in separators}
        self.separator, records = max(candidates.items(), key=lambda item: _score_records(item[1]))
        header_index = find_header_index([cells for cells, _ in records], self.name)
        header, line_count = records[header_index]
        if "'" in text:
            header = unescape_formulas(pl.Series(header, dtype=pl.String)).to_list()
        self._first_records = [cells for cells, _ in records[header_index + 1 :] if len(cells) >= len(header)]
        self._has_initial_space = f"{self.separator} " in lines[line_count - 1]
        self.names = deduplicate_names(header, self.name)
        self.generated_names = set(self.names) - {cell.strip() for cell in header}
        self._offset, self._first_row_number = (
            bom_length + len("".join(lines[:line_count]).encode()),
            header_index + 2,
        )

    def iter_blocks(self, names: Sequence[str], float_names: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        dtypes = self._choose_dtypes(set(float_names))
        # Each column of a block has a fixed cost, so wider tables get larger blocks.
        chunk_size = BLOCK_BYTES * (min(4, 1 + len(self.names) // 50) + len(self.names) // 1_000)
        # The first columns identify totals, and the last one reveals short rows.
        required_names = {*self.names[:2], *names, self.names[-1]}
        is_projected = len(required_names) <= _MAX_PROJECTED_FRACTION * len(self.names)
        projection = [name for name in self.names if name in required_names] if is_projected else None
        blocks = self._iter_parsed_blocks(chunk_size, dtypes, projection)
        return (block[[*names, ROW_NUMBER]] for block in self._reject_summary_rows(blocks))

    def _choose_dtypes(self, float_names: set[str]) -> dict[str, pl.DataType]:
        """Choose types that cannot take a thousands separator, as in 1.234, for a decimal point."""
        cells_by_name = dict(zip(self.names, zip(*self._first_records, strict=False), strict=False))
        integer_names = [name for name in float_names if "." not in "".join(cells_by_name.get(name, ""))]
        is_decimal = re.compile(DECIMAL_POINT_PATTERN).match
        decimal_names = [
            name for name in float_names - {*integer_names} if any(map(is_decimal, cells_by_name[name]))
        ]
        return dict.fromkeys([*integer_names, *decimal_names], pl.Float64() if decimal_names else pl.Int64())

    def _iter_head_blocks(self) -> Iterator[pl.DataFrame]:
        return self._iter_parsed_blocks(min(_HEAD_BYTES * (1 + len(self.names) // 100), BLOCK_BYTES), {})

    def _iter_parsed_blocks(
        self, chunk_size: int, dtypes: Mapping[str, pl.DataType], projection: list[str] | None = None
    ) -> Iterator[pl.DataFrame]:
        row_number, chunks = self._first_row_number, self._iter_chunks(chunk_size)
        for chunk in chunks:
            block = self._parse_projection(chunk, dtypes, projection) if projection else None
            if block is None and dtypes:
                block = self._parse_regular(chunk, dtypes)
            if block is None:
                block = self._parse_regular(chunk, {})
            elif pl.Int64() in dtypes.values():
                block = block.cast({pl.Int64: pl.Float64})
            while block is None:
                block = self._parse_irregular(chunk, row_number)
                if block is None:
                    if not (next_chunk := next(chunks, b"")):
                        raise InputError(f"{self.name} ends inside a quoted field. Export it again.")
                    chunk += next_chunk
            if b"'" in chunk:
                block = block.with_columns(
                    unescape_formulas(column) for column in block if column.dtype == pl.String
                )
            has_empty_rows = block.to_series().has_nulls() and all(block.null_count().row(0))
            block, row_number = block.with_row_index(ROW_NUMBER, row_number), row_number + len(block)
            if has_empty_rows:
                block = block.filter(~pl.all_horizontal(pl.exclude(ROW_NUMBER).is_null()))
            if len(block):
                yield block

    def _iter_chunks(self, chunk_size: int) -> Iterator[bytes]:
        """Yield chunks of complete lines, prefetching the next chunk in a thread."""
        if not self._gzipped and self._path.stat().st_size <= chunk_size:
            yield from filter(None, [self._path.read_bytes()[self._offset :]])
            return
        with self._open_file() as file, ThreadPoolExecutor(1) as reader:
            file.read(self._offset)

            # The buffer is reused because page faults in new memory cost as much as decompression.
            buffer = bytearray(chunk_size)

            def read_chunk() -> bytes:
                return b"".join((memoryview(buffer)[: file.readinto(buffer)], self._read_to_line_end(file)))

            pending = reader.submit(read_chunk)
            while chunk := pending.result():
                pending = reader.submit(read_chunk)
                yield chunk

    def _read_to_line_end(self, file: io.BufferedIOBase) -> bytes:
        if self._line_end == b"\n":
            return file.readline()
        rest = bytearray()
        while not rest.endswith(b"\r") and (byte := file.read(1)):
            rest += byte
        return bytes(rest)

    def _scan(self, chunk: bytes, dtypes: Mapping[str, pl.DataType]) -> pl.LazyFrame:
        return pl.scan_csv(
            chunk,
            has_header=False,
            separator=str(self.separator),
            eol_char=self._line_end.decode(),
            quote_char='"' if b'"' in chunk else None,
            schema={name: dtypes.get(name, pl.String) for name in self.names},
        )

    def _count_separators(self, chunk: bytes) -> int:
        return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(str(self.separator))))

    def _parse_projection(
        self, chunk: bytes, dtypes: Mapping[str, pl.DataType], names: list[str]
    ) -> pl.DataFrame | None:
        """Parse only some columns of a chunk; return None unless every row provably has all fields."""
        if self._has_initial_space or b'"' in chunk:
            return None
        try:
            block = self._scan(chunk, dtypes).select(pl.selectors.by_name(names)).collect()
        except pl.exceptions.PolarsError:
            return None
        has_expected_separators = self._count_separators(chunk) == len(block) * (len(self.names) - 1)
        return block if has_expected_separators and not block[names[-1]].has_nulls() else None

    def _parse_regular(self, chunk: bytes, dtypes: Mapping[str, pl.DataType]) -> pl.DataFrame | None:
        """Parse a chunk with polars; return None if it is not well-formed."""
        if self._has_initial_space and f'{self.separator} "'.encode() in chunk:
            return None
        try:
            block = self._scan(chunk, dtypes).collect()
        except pl.exceptions.PolarsError:
            return None
        texts, has_quotes = pl.selectors.string(), b'"' in chunk
        if block[self.names[-1]].has_nulls():
            # polars pads short rows without an error, so count the separators.
            expected_count = len(block) * (block.width - 1)
            if has_quotes:
                quoted_counts = block.select(texts.str.count_matches(str(self.separator), literal=True).sum())
                expected_count += sum(map(sum, quoted_counts.rows()))
            if self._count_separators(chunk) != expected_count:
                return None
        if self._has_initial_space:
            block = block.with_columns(texts.str.strip_chars_start(" "))
        elif not has_quotes:
            return block
        string_columns = (block[name] for name in self.names if name not in dtypes)
        return block.with_columns(
            column.replace("", None) for column in string_columns if (column == "").any()
        )

    def _parse_irregular(self, chunk: bytes, first_row_number: int) -> pl.DataFrame | None:
        """Parse a chunk with the `csv` module; return None if it ends inside a quoted field."""
        width, rows = len(self.names), list[list[str | None]]()
        dialect: dict[str, Any] = {"delimiter": self.separator, "skipinitialspace": self._has_initial_space}
        try:
            for cells in csv.reader(self._decode_lines(chunk, first_row_number), strict=True, **dialect):
                if not "".join(cells).strip():
                    cells = [""] * width
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise InputError(
                        f"{self.describe_row(first_row_number + len(rows))}, has {len(cells)} fields; "
                        f"expected {width}. The row starts {cells[0][:40]!r}. Correct or delete it; "
                        f"a field that contains {self.separator!r} must be quoted."
                    )
                rows.append([cell or None for cell in cells[:width]])
        except csv.Error as error:
            if "unexpected end of data" in str(error):
                return None
            raise InputError(
                f"{self.describe_row(first_row_number + len(rows))}, has a quote that is not closed or not "
                f"doubled ({error})."
            ) from error
        return pl.DataFrame(rows, schema=dict.fromkeys(self.names, pl.String), orient="row")

    def _decode_lines(self, chunk: bytes, first_row_number: int) -> io.StringIO:
        try:
            return io.StringIO(chunk.decode(), newline="")
        except UnicodeDecodeError as error:
            row = first_row_number + chunk.count(self._line_end, 0, error.start)
            raise InputError(
                f"{self.describe_row(row)}, is not UTF-8 text. Save the file as CSV UTF-8, xlsx or Parquet."
            ) from error

    @contextmanager
    def _open_file(self) -> Iterator[io.BufferedIOBase]:
        try:
            with igzip.open(self._path) if self._gzipped else self._path.open("rb") as file:
                yield file
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise make_read_error(self.name, error) from error


def _parse_records(lines: list[str], separator: str) -> list[tuple[list[str], int]]:
    """Return each record's cells and the number of lines consumed up to its end."""
    reader, records = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):
        for cells in reader:
            is_comment = cells[:1] == ["sep="] or (len(cells) == 1 and cells[0].startswith(("#", "sep=")))
            records.append(([] if is_comment else cells, reader.line_num))
    return records


def _score_records(records: list[tuple[list[str], int]]) -> tuple[int, int]:
    """Return the frequency of the most common field count, and that field count."""
    widths = Counter(len(cells) for cells, _ in records if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))
