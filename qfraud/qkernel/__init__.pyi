from .classifier import QSVMClassifier as QSVMClassifier
from .feature_maps import FeatureMap as FeatureMap
from .feature_maps import Gate as Gate
from .kernel import QuantumKernel as QuantumKernel
