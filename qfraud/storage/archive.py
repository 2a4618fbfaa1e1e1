"""The model file as a ZIP archive: its header, version and integrity."""

import json
import zipfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from qfraud.errors import ModelFileError, QFraudError
from qfraud.storage.codec import Reader, Writer
from qfraud.storage.migration import migrate_v1_to_v2
from qfraud.utils.files import PathLike, atomic_write

FORMAT_NAME = "qfraud-model"
FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 8 * 2**30
_HEADER_NAME = "model.json"


def save(model: Any, path: PathLike) -> None:
    """Write a model file. After any failure, an existing file is unchanged.

    Of your own solver or a dimod sampler, only the name is written, because it may hold a token.

    Args:
        model: A fitted estimator or detector, or a scikit-learn pipeline or search that holds one.
        path: The destination.

    Raises:
        InputError: If `path` is not writable, or `model` holds an object that could not be loaded again.
        NotFittedError: If `model` is not fitted.
    """
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import check_is_fitted

    if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
        check_is_fitted(model)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:

        def write_member(name: str, content: bytes) -> None:
            # ZipInfo's default timestamp is constant, so the bytes are reproducible.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)

        header = {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "written_by": version("qfraud"),
            "model": Writer(write_member).encode(model),
        }
        write_member(_HEADER_NAME, json.dumps(header, allow_nan=False).encode())


def load(path: PathLike, trusted: Iterable[str] = ()) -> Any:
    """Read a model file of the current or an earlier format.

    Args:
        path: A file that `save` wrote.
        trusted: Full names of types that may be built, besides those of qfraud, scikit-learn and XGBoost.

    Returns:
        The saved object.

    Raises:
        ModelFileError: If the file is damaged, has a newer format, or holds an untrusted type.
        OSError: If the file cannot be opened.
    """
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive)
                tree = migrate_v1_to_v2(header["model"]) if header["version"] == 1 else header["model"]
                return Reader(archive.read, list(trusted)).decode(tree)
        except QFraudError as error:
            raise ModelFileError(f"Cannot load {path}: {error}") from error
        except ImportError, MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy raise many types for a damaged file
            raise ModelFileError(
                f"Cannot load {path}: it is damaged, or not a qfraud model ({error}). "
                "Restore it from a backup, or train the model again."
            ) from error


def is_model_file(path: Path) -> bool:
    """Recognize a model file without loading it.

    Args:
        path: An existing file.

    Returns:
        Whether it is a ZIP archive with the header of a model file.
    """
    return zipfile.is_zipfile(path) and zipfile.Path(path, _HEADER_NAME).exists()


def _read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise ModelFileError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB.")
    header = json.loads(archive.read(_HEADER_NAME))
    if header["format"] != FORMAT_NAME or header["version"] < 1:
        raise ValueError("unknown format")
    if header["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"it is in format {header['version']}, from a newer qfraud; this one reads up to "
            f"format {FORMAT_VERSION}. Upgrade qfraud."
        )
    return header
