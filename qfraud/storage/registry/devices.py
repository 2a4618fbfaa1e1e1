"""Stored classes of remote devices, their emulators and dimod samplers."""

from qfraud.storage.registry.declaration import StoredClass

STORED_CLASSES = {
    "dirac3_solver": StoredClass(
        "qfraud.solvers.dirac3.solver:Dirac3Solver",
        "device schedule samples deadline job dry_run max_jobs max_device_seconds polish",
        added={"max_jobs": 1, "max_device_seconds": None, "polish": False},
    ),
    "dirac3_emulator": StoredClass(
        "qfraud.solvers.dirac3.emulator:Dirac3Emulator",
        "device samples max_jobs polish",
        added={"max_jobs": 1, "polish": False},
    ),
    "neal_solver": StoredClass("qfraud.solvers.qubo.neal:NealSolver", "samples sweeps bits rounds"),
    "dimod_solver": StoredClass("qfraud.solvers.qubo.sampler:DimodSolver", "sampler parameters bits rounds"),
    "ibm_device": StoredClass("qfraud.qkernel.backends.ibm:IBMDevice", "name instance deadline max_circuits"),
}
