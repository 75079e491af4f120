"""torch's process-wide switches, which one answer could leave set for every later one."""

from collections.abc import Callable
from typing import Any

import torch


def _version_check_is_on() -> bool:
    """Saved-tensor hooks that were entered and never left switch the version check off."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("probe"):
            return True
    except RuntimeError:
        return False


def _set_default_device(device: torch.device) -> None:
    torch.set_default_device(None if device.type == "cpu" else device)


# Name: (read, write). The ones with no writer belong to a context manager that was never left.
_SWITCHES: dict[str, tuple[Callable[[], Any], Callable[[Any], object] | None]] = {
    "inference mode": (torch.is_inference_mode_enabled, None),
    "grad mode": (torch.is_grad_enabled, torch.set_grad_enabled),
    "default dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "default device": (torch.get_default_device, _set_default_device),
    "anomaly mode": (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    "autocast": (
        lambda: torch.is_autocast_enabled("cpu"),
        lambda on: torch.set_autocast_enabled("cpu", on),
    ),
    "deterministic mode": (
        torch.are_deterministic_algorithms_enabled,
        torch.use_deterministic_algorithms,
    ),
    "matmul precision": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    "version check": (_version_check_is_on, None),
    "function mode": (lambda: torch.overrides.has_torch_function((0,)), None),
}


def read() -> dict[str, Any]:
    return {name: get() for name, (get, _) in _SWITCHES.items()}


def restore(state: dict[str, Any]) -> list[str]:
    """Put back the switches that can be put back, and describe each one that had changed."""
    changes = []
    for name, wanted in state.items():
        get, put = _SWITCHES[name]
        if (now := get()) != wanted:
            changes.append(f"{name} is {now}, where it was {wanted}")
            if put is not None:
                put(wanted)
    return changes
