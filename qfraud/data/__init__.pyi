from .columns import Columns as Columns
from .dataset import Batch as Batch
from .dataset import Dataset as Dataset
from .loading import learn_schema as learn_schema
from .loading import load_dataset as load_dataset
from .schema import Schema as Schema
from .sources import partitions as partitions
