"""`train MODEL DIRECTORY` or `score MODEL DIRECTORY OUT` with reference XGBoost in external memory."""

import sys
import tempfile
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import xgboost

action, model_path, directory, *output = sys.argv[1:]
paths = sorted(Path(directory).iterdir())


def read_file(path):
    rows = pl.read_parquet(path)
    return rows.drop("Time", "Class").to_numpy(), rows["Class"].to_numpy()


class TrainingFileIterator(xgboost.DataIter):
    def reset(self):
        self.remaining_paths = paths[: len(paths) * 4 // 5]

    def next(self, input_data):
        if not self.remaining_paths:
            return False
        features, labels = read_file(self.remaining_paths.pop())
        input_data(data=features, label=labels)
        return True


def train_booster(cache_directory):
    files = TrainingFileIterator(cache_prefix=f"{cache_directory}/rows")
    files.reset()
    params = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.05}
    xgboost.train(params, xgboost.ExtMemQuantileDMatrix(files), 200).save_model(model_path)


if action == "train":
    with tempfile.TemporaryDirectory() as cache_directory:
        train_booster(cache_directory)
else:
    model = xgboost.Booster(model_file=model_path)
    tables = (pl.DataFrame({"score": model.inplace_predict(read_file(path)[0])}).to_arrow() for path in paths)
    with pq.ParquetWriter(output[0], (first := next(tables)).schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
