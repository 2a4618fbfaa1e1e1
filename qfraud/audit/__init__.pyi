from .pipeline import Audit as Audit
from .settings import AuditSettings as AuditSettings
from .summary import summarise as summarise
