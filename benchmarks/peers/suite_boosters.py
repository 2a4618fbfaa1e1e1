"""Measure XGBoost, LightGBM or CatBoost on the suite; print each split's AP and CPU times."""

import json
import sys
from pathlib import Path

from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

sys.path.insert(0, str(Path(__file__).parents[2]))
from benchmarks import suite


def build_model(name, text_columns):
    if name == "catboost":
        return CatBoostClassifier(cat_features=text_columns, verbose=0, allow_writing_files=False)
    if name == "lightgbm":
        return LGBMClassifier(n_estimators=400, learning_rate=0.03, verbose=-1)
    return XGBClassifier(
        n_estimators=400,
        max_depth=5,
        learning_rate=0.05,
        subsample=0.8,
        colsample_bytree=0.5,
        enable_categorical=True,
    )


def convert_text(name, X_train, X_test, text_columns):
    """Give text columns the type that the peer requires, outside the timing."""
    if name == "catboost":
        return [X.fillna(dict.fromkeys(text_columns, "")) for X in (X_train, X_test)]
    X_train = X_train.astype(dict.fromkeys(text_columns, "category"))
    known = {
        column: X_test[column].where(X_test[column].isin(X_train[column].cat.categories))
        for column in text_columns
    }
    return X_train, X_test.assign(**known).astype(X_train.dtypes)


results = []
for dataset, seed, X_train, X_test, *labels in suite.iterate_splits(suite.PEER_SEEDS):
    columns = list(X_train.select_dtypes(exclude="number"))
    features = convert_text(sys.argv[1], X_train, X_test, columns)
    results.append(
        {"dataset": dataset, "seed": seed}
        | suite.measure_fit(build_model(sys.argv[1], columns), *features, *labels)
    )
print(json.dumps(results))
