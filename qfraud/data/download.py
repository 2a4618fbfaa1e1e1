"""Download and verification of the full ULB data set."""

import hashlib
import http.client
import math
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import polars as pl

from qfraud.data.sources import open_table
from qfraud.errors import InputError, RemoteError
from qfraud.utils.files import PathLike, atomic_write
from qfraud.utils.progress import logger, track_step

TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class PublishedFile:
    """A public file, identified by its checksum or, for re-encoded copies, by summary statistics.

    Attributes:
        url: Download URL.
        sha256: Checksum of the reference copy.
        row_count: Number of rows.
        fraud_count: Number of frauds.
        absolute_sum: Sum of the absolute values of V1 to V28 and Amount.
        max_size_bytes: Size at which a download is aborted.
    """

    url: str
    sha256: str
    row_count: int
    fraud_count: int
    absolute_sum: float
    max_size_bytes: int


ULB = PublishedFile(
    url="https://storage.googleapis.com/download.tensorflow.org/data/creditcard.csv",
    sha256="76274b691b16a6c49d3f159c883398e03ccd6d1ee12d9d8ee38f4b4b98551a89",
    row_count=284_807,
    fraud_count=492,
    absolute_sum=30_390_327.720339,
    max_size_bytes=400_000_000,
)
ULB_CREDIT = (
    "Collected by Worldline and the Machine Learning Group of ULB (Dal Pozzolo, Caelen, Johnson and "
    "Bontempi, CIDM 2015). License: ODbL 1.0 and DbCL 1.0."
)
_VALUE_COLUMNS = [*(f"V{number}" for number in range(1, 29)), "Amount"]


def fetch_ulb(path: PathLike, url: str | None = None, *, force: bool = False) -> bool:
    """Download the ULB file. It is saved only after verification.

    Args:
        path: Output file.
        url: Mirror URL; defaults to `ULB.url`.
        force: Replace `path` if it contains another file.

    Returns:
        False if `path` already contained the file.

    Raises:
        InputError: `path` contains another file, or `url` is not HTTP or HTTPS.
        RemoteError: The download failed or does not match the reference.
    """
    target, url = Path(path), url or ULB.url
    if target.exists():
        if not (mismatch := _describe_mismatch(target)):
            return False
        if not force:
            raise InputError(f"{path} exists and is not the ULB file: {mismatch}. Set `force` to replace it.")
    if urlsplit(url).scheme not in ("http", "https"):
        raise InputError("`url` must start with https:// or http://.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(target) as file:
        _download(url, file)
        file.flush()
        if mismatch := _describe_mismatch(Path(file.name)):
            raise RemoteError(f"The download is not the ULB file: {mismatch}. Nothing was saved.")
    return True


def _download(url: str, file: BinaryIO) -> None:
    """Stream `url` to `file`, enforcing the size limit."""
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content_length = response.length
            with track_step("Downloading", content_length) as advance:
                while max(content_length or 0, file.tell()) <= ULB.max_size_bytes and (
                    chunk := response.read(1 << 20)
                ):
                    advance(file.write(chunk))
    except (OSError, ValueError, http.client.HTTPException) as error:
        # These exceptions quote the URL, which may contain a signed token.
        reason = "the URL is invalid" if isinstance(error, ValueError | http.client.InvalidURL) else error
        raise RemoteError(
            f"The download from {urlsplit(url).hostname} failed: {reason}. Try again, or get creditcard.csv "
            "from https://www.kaggle.com/datasets/mlg-ulb/creditcardfraud."
        ) from error
    if max(content_length or 0, file.tell()) > ULB.max_size_bytes:
        raise RemoteError(
            f"The download is larger than {ULB.max_size_bytes:,} bytes, so it is not the ULB file."
        )
    if content_length is not None and file.tell() < content_length:
        raise RemoteError(
            f"The download was interrupted after {file.tell():,} of {content_length:,} bytes. Try again."
        )


def _describe_mismatch(path: Path) -> str | None:
    """Describe how a file differs from the reference; return None if it matches."""
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == ULB.sha256:
            return None
    row_count, fraud_count, absolute_sum = 0, 0.0, 0.0
    try:
        table = open_table(path)
        if table.names != ["Time", *_VALUE_COLUMNS, "Class"]:
            return "it has other columns"
        for block in table.iter_blocks(table.names, table.names):
            block = block[table.names].cast(pl.Float64)
            row_count, fraud_count = row_count + len(block), fraud_count + block["Class"].to_numpy().sum()
            absolute_sum += abs(block[_VALUE_COLUMNS].to_numpy()).sum()
    except InputError, pl.exceptions.InvalidOperationError:
        return "it is not a numeric table"
    if (row_count, fraud_count) != (ULB.row_count, ULB.fraud_count):
        return f"it has {row_count:,} rows and {fraud_count:,.0f} frauds"
    if not math.isclose(absolute_sum, ULB.absolute_sum, rel_tol=1e-9):
        return "its values differ"
    logger.info(
        "The file has a different checksum, but its row count, fraud count and sum match the reference."
    )
    return None
