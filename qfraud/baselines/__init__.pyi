from .classifier import Baseline as Baseline
from .rule_builder import RuleBuilder as RuleBuilder
from .rules import RuleClassifier as RuleClassifier
from .rules import summarize_rules as summarize_rules
