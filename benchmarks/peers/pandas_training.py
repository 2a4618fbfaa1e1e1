"""What an analyst would write in place of `qfraud qboost FILE`."""

import sys

import pandas as pd
from sklearn.metrics import average_precision_score, classification_report, roc_auc_score
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

path, label = sys.argv[1:]
frame = pd.read_csv(path).drop_duplicates().drop(columns="Time", errors="ignore")
frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
y = frame.pop(label)
X, X_test, y, y_test = train_test_split(frame, y, test_size=0.2, stratify=y, random_state=0)
model = XGBClassifier(n_estimators=200, max_depth=6, learning_rate=0.05, enable_categorical=True).fit(X, y)
score = model.predict_proba(X_test)[:, 1]
print(average_precision_score(y_test, score), roc_auc_score(y_test, score))
print(classification_report(y_test, score > 0.5))
