from .partitions import is_large as is_large
from .sampling import sampled_parts as sampled_parts
from .scoring import score_partitions as score_partitions
