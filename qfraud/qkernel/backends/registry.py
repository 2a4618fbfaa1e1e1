"""Lookup of backends by name."""

from qfraud.errors import InputError
from qfraud.qkernel.backends.base import Backend


def resolve_backend(backend: str | Backend) -> Backend | None:
    """Convert a kernel's `backend` parameter to a `Backend`, importing only the module that it needs.

    Args:
        backend: "statevector", "shots", "noisy:DEVICE", "ibm:DEVICE", or a `Backend`.

    Returns:
        The backend, or None for exact simulation.

    Raises:
        InputError: If the name is unknown.
    """
    if isinstance(backend, Backend):
        return backend
    match backend.split(":", 1) if isinstance(backend, str) else None:
        case ["statevector"]:
            return None
        case ["shots"]:
            from qfraud.qkernel.backends.shots import ShotBackend

            return ShotBackend()
        case ["noisy", device_name] if device_name:
            from qfraud.qkernel.backends.noisy import NoisyDevice

            return NoisyDevice(device_name)
        case ["ibm", device_name] if device_name:
            from qfraud.qkernel.backends.ibm import IBMDevice

            return IBMDevice(device_name)
    raise InputError(
        f"`backend` is {backend!r}; it must be statevector, shots, noisy:DEVICE or ibm:DEVICE, "
        "such as noisy:kingston."
    )
