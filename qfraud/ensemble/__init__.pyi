from .classifier import DisagreementEnsemble as DisagreementEnsemble
from .registry import make_model as make_model
from .summary import review_ensemble as review_ensemble
