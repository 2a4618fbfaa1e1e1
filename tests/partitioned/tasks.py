"""Tasks for the cluster tests, in a module that workers can import."""

import os
import signal
import uuid
from pathlib import Path

from qfraud.errors import InputError
from qfraud.jobs import JobStore
from qfraud.partitioned.partitions import Partition
from qfraud.utils.progress import logger


class PickleCounter:
    """Counts how often it is pickled; each unpickled copy has a new `instance_id`."""

    pickle_count = 0

    def __init__(self):
        self.instance_id = uuid.uuid4().hex

    def __reduce__(self):
        self.pickle_count += 1
        return PickleCounter, ()


class CrashingPartition(Partition):
    """Kills the first worker process that reads more than one of its columns."""

    def iter_blocks(self, names, float_names=()):
        if len(names) > 1 and os.getpid() != self.test_pid and not self.marker_path.exists():
            self.marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().iter_blocks(names, float_names)


def make_crashing_partition(partition, marker_path):
    crashing = CrashingPartition.__new__(CrashingPartition)
    vars(crashing).update(vars(partition), marker_path=Path(marker_path), test_pid=os.getpid())
    return crashing


def get_task_info(counter, item):
    return item, os.getpid(), counter.instance_id


def warn_or_raise(_, should_raise):
    if should_raise:
        raise InputError("error from a task")
    logger.warning("warning from a task")


def start_paid_job(directory, _):
    with JobStore(directory).hold_lock("dirac3", "key"):
        pass
