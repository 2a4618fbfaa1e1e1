from .results import Reproduction as Reproduction
from .runner import reproduce as reproduce
