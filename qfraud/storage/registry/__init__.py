"""The classes that a model file may hold, by tag. Tags and file keys are part of the format."""

from qfraud.storage.registry import (
    core,
    data,
    devices,
    ensemble,
    evaluation,
    production,
    qboost,
    qkernel,
    solvers,
)

STORED_CLASSES = {
    tag: declaration
    for module in (core, data, devices, ensemble, evaluation, production, qboost, qkernel, solvers)
    for tag, declaration in module.STORED_CLASSES.items()
}
