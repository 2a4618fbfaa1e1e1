"""QBoost's parameter choices and limits, importable by `--help` without loading NumPy."""

LEARNERS = ("table", "logistic", "tree", "bayes", "gp", "knn")
WEIGHTS = ("simplex", "binary")
VOTES = ("hard", "soft")
MAX_LEARNERS = 10_000
BIN_COUNT = 64  # per axis of a pair table; bin 0 is reserved for missing values
FOLD_COUNT = 8  # pair tables are trained for this many folds at once, one in each SIMD lane
