"""Which devices a command will use, and which it is using."""

import logging
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import jax
from numpy._core._multiarray_umath import __cpu_features__

log = logging.getLogger(__name__)

_DEVICE_FILES = Path("/dev")


def has_gpu() -> bool:
    """Whether NVIDIA's or AMD's driver offers a GPU, whatever JAX sees."""
    return any(_DEVICE_FILES.glob("nvidia[0-9]*")) or (_DEVICE_FILES / "kfd").exists()


def cpu_emulates_bfloat16() -> bool:
    """Whether this is an x86 without the instructions that multiply it."""
    return __cpu_features__["AVX2"] and not __cpu_features__["AVX512BF16"]


def will_use_cpu() -> bool:
    """Asking JAX would start its threads, and after that it can't join a cluster."""
    if chosen := jax.config.values["jax_platforms"]:
        return chosen.split(",")[0] == "cpu"
    return not (find_spec("libtpu") or (has_gpu() and find_spec("jax_plugins")))


def describe_devices() -> str:
    """Such as "16 × NVIDIA H100 in 2 processes"."""
    kinds = Counter(device.device_kind for device in jax.devices())
    processes = f" in {jax.process_count()} processes" if jax.process_count() > 1 else ""
    return ", ".join(f"{count} × {kind}" for kind, count in kinds.items()) + processes


def log_devices() -> None:
    """In a cluster, call this only after joining it."""
    if jax.process_index() == 0:
        log.info("Devices: %s", describe_devices())
    warn_of_unseen_gpu()


def warn_of_unseen_gpu() -> None:
    if has_gpu() and jax.default_backend() == "cpu" and not jax.config.values["jax_platforms"]:
        log.warning(
            "This machine has a GPU, but JAX can't see it and runs on the CPU: install mutjax[cuda], or "
            "mutjax[cuda12] for an NVIDIA driver before 580, and check CUDA_VISIBLE_DEVICES"
        )
