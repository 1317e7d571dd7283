"""Notices an accelerator that the framework cannot use, and knows how fast each one can be."""

import contextlib
import glob
import logging
import os
import re
from pathlib import Path

# The dense bfloat16 TFLOP/s that the makers give. The first name that a device's own contains wins.
_PEAK_TFLOPS = {
    "H100 PCIe": 756,
    "H100 NVL": 835,
    "H200 NVL": 835,
    "H100": 989,
    "H200": 989,
    "B200": 2250,
    "A100": 312,
    "L40S": 362,
    "NVIDIA L40": 181,
    "NVIDIA L4": 121,
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5": 459,
    "TPU v6 lite": 918,
    "TPU7x": 1153,  # Each of a chip's two cores is a device.
}
_DEVICE_FILES = {"GPU": "/dev/nvidia[0-9]*", "TPU": "/dev/accel[0-9]*"}
_PCI_DEVICES, _GOOGLE = "/sys/bus/pci/devices", "0x1ae0"

_log = logging.getLogger(__name__)


def peak_flops(model: str) -> float | None:
    known = (peak for name, peak in _PEAK_TFLOPS.items() if re.search(rf"{name}(?!\d)", model))
    return next((1e12 * peak for peak in known), None)


def accelerator_present() -> str | None:
    """Returns GPU or TPU if this machine has one that the user has not hidden."""
    if (
        os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        or os.environ.get("JAX_PLATFORMS") == "cpu"
    ):
        return None
    found = next((kind for kind, pattern in _DEVICE_FILES.items() if glob.glob(pattern)), None)
    return found or ("TPU" if _has_vfio_tpu() else None)


def _has_vfio_tpu() -> bool:
    """Newer TPUs have no device file of their own. They are Google's devices on the VFIO driver."""
    with contextlib.suppress(OSError):
        for device in Path(_PCI_DEVICES).iterdir():
            is_googles = (device / "vendor").read_text().strip() == _GOOGLE
            if is_googles and (device / "driver").resolve().name == "vfio-pci":
                return True
    return False


def warn_unusable(kind: str, framework: str, cause: str) -> None:
    _log.warning(
        f"THIS MACHINE HAS A {kind}, BUT {framework.upper()} CANNOT USE IT, so the job runs on the "
        f"CPU, many times slower. {cause}"
    )
