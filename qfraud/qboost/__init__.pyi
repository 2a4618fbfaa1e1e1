from .classifier import QBoostClassifier as QBoostClassifier
from .summary import summarize_qboost as summarize_qboost
