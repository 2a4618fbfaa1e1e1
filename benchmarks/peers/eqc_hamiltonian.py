"""Time eqc-models' J and C for logistic learners on all singles and pairs. No job is submitted."""

import json
import sys
import time

import numpy as np
from eqc_models.ml.classifierqboost import QBoostClassifier

X, y = np.load(sys.argv[1]).values()
model = QBoostClassifier(weak_cls_schedule=2, weak_cls_type="lg", weak_cls_strategy="multi_processing")
start = time.perf_counter()
J = model.get_hamiltonian(X, 2 * y - 1)[0]
print(json.dumps({"seconds": time.perf_counter() - start, "learners": len(J)}))
