"""`train MODEL FILE` or `score MODEL FILE OUTPUT`, as an analyst would write them."""

import sys

import pandas as pd
from xgboost import XGBClassifier

action, model_path, rows_path, *output_path = sys.argv[1:]
features = pd.read_csv(rows_path).drop(columns="Time", errors="ignore")
labels = features.pop("Class" if "Class" in features else "is_fraud")
model = XGBClassifier(n_estimators=200, max_depth=6, learning_rate=0.05, enable_categorical=True)
features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
if action == "train":
    model.fit(features, labels).save_model(model_path)
else:
    model.load_model(model_path)
    pd.DataFrame({"score": model.predict_proba(features)[:, 1]}).to_csv(output_path[0], index=False)
