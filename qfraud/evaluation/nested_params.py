"""Parameters of a model's nested estimators, such as the backend of each quantum kernel."""

import copy
from typing import Any

from sklearn.base import BaseEstimator

from qfraud.errors import InputError


def find_nested_params(model: BaseEstimator, name: str) -> dict[str, Any]:
    """Find a parameter in a model and in its nested estimators.

    Args:
        model: Any estimator.
        name: The parameter's name without a prefix.

    Returns:
        The matching items of `model.get_params()`.
    """
    return {key: value for key, value in model.get_params().items() if key.rpartition("__")[2] == name}


def set_kernel_backend(model: BaseEstimator, backend: Any, budget: float | None = None) -> None:
    """Set the backend of every quantum kernel in a model.

    Args:
        model: The model, which is changed in place.
        backend: A backend name or instance; None keeps the current one.
        budget: Device time in seconds; None keeps the current one.

    Raises:
        InputError: The model has no quantum kernel.
    """
    if not find_nested_params(model, "backend"):
        raise InputError("This model has no quantum kernel, so it takes no `backend` or `budget`.")
    params: dict[str, Any] = {"backend": backend, "budget": budget}
    if backend in ("statevector", "shots"):
        params["mitigation"] = False
    for name, value in params.items():
        if value is not None:
            model.set_params(**dict.fromkeys(find_nested_params(model, name), value))


def get_exact_model[M: BaseEstimator](model: M) -> M:
    """Get a model with exact kernels, since an attribution takes hundreds of noise-free evaluations.

    Args:
        model: A fitted model.

    Returns:
        `model`, or a copy of it on the statevector backend.
    """
    if all(backend == "statevector" for backend in find_nested_params(model, "backend").values()):
        return model
    exact_model = copy.deepcopy(model)
    set_kernel_backend(exact_model, "statevector")
    return exact_model
