"""Says at once if shardmill cannot run here. `setup.py` runs this file too."""

import platform


def require_supported_platform() -> None:
    system, machine = platform.system(), platform.machine()
    if system == "Windows":
        cause, way = "Windows, which lacks its file locks", "WSL"
    elif (system, machine) == ("Darwin", "x86_64"):
        cause, way = (
            "an Intel Mac or an Intel build of Python, for which Numba has no wheels",
            "a VM",
        )
    else:
        return
    raise ImportError(
        f"shardmill does not run on {cause}. It supports Linux with Python 3.11 to 3.13, so use "
        f"{way} or the image from its Dockerfile."
    )
