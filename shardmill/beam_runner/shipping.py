"""Packages the installed shardmill for a cluster's workers, without a checkout or build tool."""

import importlib.metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from wheel.wheelfile import WheelFile

from shardmill.version import VERSION

_NAME, _BEAM = "shardmill", "apache-beam"
_TAG = "py3-none-any"


def pins() -> list[str]:
    """Returns shardmill's transitive dependencies, pinned to the installed versions.

    Beam's own dependencies are left out, because its container image has them.
    """
    versions: dict[str, str] = {}
    waiting = [_NAME]
    while waiting:
        for needed in map(Requirement, importlib.metadata.requires(waiting.pop()) or ()):
            name: str = canonicalize_name(needed.name)
            if name not in versions and (
                not needed.marker or needed.marker.evaluate({"extra": ""})
            ):
                versions[name] = importlib.metadata.version(name)
                waiting += [name] * (name != _BEAM)
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


def write_requirements(folder: str) -> str:
    path = Path(folder, "requirements.txt")
    path.write_text("".join(f"{pin}\n" for pin in pins() if not pin.startswith(f"{_BEAM}==")))
    return str(path)


def write_wheel(folder: str, with_pins: bool = True) -> str:
    """Without pins, installing it leaves the libraries of a worker's image alone."""
    package, path = Path(__file__).parents[1], Path(folder, f"{_NAME}-{VERSION}-{_TAG}.whl")
    metadata = ["Metadata-Version: 2.1", f"Name: {_NAME}", f"Version: {VERSION}"]
    descriptions = {
        "METADATA": [*metadata, *(f"Requires-Dist: {pin}" for pin in pins() * with_pins)],
        "WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: true", f"Tag: {_TAG}"],
    }
    with WheelFile(path, "w") as wheel:
        for source in sorted(package.rglob("*.py")):
            wheel.writestr(source.relative_to(package.parent).as_posix(), source.read_bytes())
        for name, lines in descriptions.items():
            wheel.writestr(f"{wheel.dist_info_path}/{name}", "\n".join(lines) + "\n")
    return str(path)
