"""Writing a QBoost model as an SQL query or an ONNX graph."""

from pathlib import Path

from qfraud.errors import InputError
from qfraud.evaluation.detector import FraudDetector
from qfraud.production.export.backend import ExportBackend
from qfraud.production.export.constants import DIALECT_NAMES
from qfraud.production.export.dialects import DIALECTS
from qfraud.production.export.sql_backend import SqlBackend
from qfraud.production.export.translator import Translator
from qfraud.qboost.classifier import QBoostClassifier
from qfraud.utils.files import PathLike, atomic_write
from qfraud.utils.imports import import_optional
from qfraud.utils.progress import logger
from qfraud.utils.validation import check_choice


def export_model(
    model: FraudDetector | QBoostClassifier,
    path: PathLike,
    *,
    dialect: str | None = None,
    table: str | None = None,
) -> None:
    """Export a QBoost model, so that it scores rows without qfraud.

    Args:
        model: A fitted `QBoostClassifier` of pair tables, or a detector that holds one.
        path: A file name that ends in `.sql` or `.onnx`.
        dialect: For SQL: "duckdb", "postgresql" or "sqlite".
        table: For SQL: the table that the query reads, optionally with its schema, as `schema.table`.

    Raises:
        InputError: If the model is of another kind, or an argument does not suit the format.
        MissingExtraError: If ONNX is requested without the `onnx` extra.
    """
    classifier, schema, margin_offset = (
        (model.model, model.schema_, model.margin_offset_)
        if isinstance(model, FraudDetector)
        else (model, None, 0.0)
    )
    if not isinstance(classifier, QBoostClassifier):
        raise InputError(
            f"Cannot export a {type(classifier).__name__}; only QBoost's pair tables can be exported."
        )
    tables = classifier.get_weighted_tables()
    translator = Translator(_make_backend(path, dialect, table), classifier.encoder_, schema)
    content = translator.translate(tables, margin_offset)
    with atomic_write(path) as file:
        file.write(content)
    if schema is not None and schema.feature_config is not None:
        names = [name for name in schema.feature_config.feature_names if name in classifier.encoder_.names]
        settings = schema.feature_config.settings
        logger.warning(
            "The export does not compute history features. It reads these feature columns: "
            f"{', '.join(names)}. qfraud features writes them, given the options of training "
            f"(windows {', '.join(map(str, settings.windows))}; label delay {settings.label_delay})."
        )


def _make_backend(path: PathLike, dialect: str | None, table: str | None) -> ExportBackend:
    match Path(path).suffix.lower():
        case ".sql":
            if dialect is None or table is None:
                raise InputError(
                    f"An SQL export needs `table`, and `dialect`: one of {', '.join(DIALECT_NAMES)}."
                )
            check_choice("dialect", dialect, DIALECT_NAMES)
            return SqlBackend(DIALECTS[dialect], table)
        case ".onnx":
            if dialect is not None or table is not None:
                raise InputError("`dialect` and `table` apply to SQL, not to ONNX.")
            import_optional("onnx", "onnx")
            from qfraud.production.export.onnx_backend import OnnxBackend

            return OnnxBackend()
    raise InputError(f"Cannot export to {path}: the file name must end in .sql or .onnx.")
