"""Running an export on a polars frame, in onnxruntime and in real databases."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl

TABLE_NAME = "new rows; --"
SQL_TYPES = {pl.String: "TEXT", pl.Boolean: "BOOLEAN", pl.Int64: "BIGINT", pl.Datetime: "TIMESTAMP"}


def run_onnx(path, frame):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    frame = frame.rename({"score": "score_input"}, strict=False).with_columns(
        pl.col(pl.Datetime).dt.epoch("s")
    )
    inputs = {}
    for node in session.get_inputs():
        column = frame[node.name]
        column = column.cast(pl.String).fill_null("") if "string" in node.type else column.cast(pl.Float64)
        inputs[node.name] = column.to_numpy()[:, None]
    return session.run(["score"], inputs)[0].ravel()


def run_sql(connection, placeholder, query, frame):
    """The scores, in the order of `frame`."""
    frame = frame.with_columns(position=pl.int_range(pl.len()))
    columns = ", ".join(
        f'"{name.replace('"', '""')}" {SQL_TYPES.get(dtype.base_type(), "DOUBLE PRECISION")}'
        for name, dtype in frame.schema.items()
    )
    cursor = connection.cursor()
    cursor.execute(f'DROP TABLE IF EXISTS "{TABLE_NAME}"')
    cursor.execute(f'CREATE TABLE "{TABLE_NAME}" ({columns})')
    if placeholder is None:
        cursor.register("frame", frame.to_arrow()).execute(f'INSERT INTO "{TABLE_NAME}" SELECT * FROM frame')
    else:
        rows = frame.cast({pl.Datetime: pl.String}).rows()
        cursor.executemany(
            f'INSERT INTO "{TABLE_NAME}" VALUES ({", ".join([placeholder] * frame.width)})', rows
        )
    if placeholder == "%s":  # PostgreSQL may store a short row on an earlier page
        cursor.execute(f'CREATE INDEX row_order ON "{TABLE_NAME}" (position)')
        cursor.execute(f'CLUSTER "{TABLE_NAME}" USING row_order')
    rows = cursor.execute(query).fetchall()
    (score_index,) = [index for index, column in enumerate(cursor.description) if column[0] == "score"]
    return np.array([row[score_index] for row in rows])


def run_export(target, path, frame, get_postgresql):
    if target == "onnx":
        return run_onnx(path, frame)
    query = path.read_bytes().decode()
    if target == "postgresql":
        return run_sql(get_postgresql(), "%s", query, frame)
    with closing(duckdb.connect() if target == "duckdb" else sqlite3.connect(":memory:")) as connection:
        return run_sql(connection, None if target == "duckdb" else "?", query, frame)
