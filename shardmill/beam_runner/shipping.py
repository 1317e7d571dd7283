"""Packs the installed shardmill for a cluster's workers. No checkout or build tool is needed."""

import base64
import hashlib
import importlib.metadata
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from shardmill.version import VERSION

_NAME, _BEAM = "shardmill", "apache-beam"
_TAG = "py3-none-any"


def pins() -> list[str]:
    """Returns all that shardmill needs, at the versions here. Beam's image brings its own needs."""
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


def write_wheel(folder: str) -> str:
    package, info = Path(__file__).parents[1], f"{_NAME}-{VERSION}.dist-info"
    contents = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*.py"))
    }
    metadata = ["Metadata-Version: 2.1", f"Name: {_NAME}", f"Version: {VERSION}"]
    contents[f"{info}/METADATA"] = _lines(*metadata, *(f"Requires-Dist: {pin}" for pin in pins()))
    contents[f"{info}/WHEEL"] = _lines(
        "Wheel-Version: 1.0", "Root-Is-Purelib: true", f"Tag: {_TAG}"
    )
    listed = (f"{name},sha256={_digest(data)},{len(data)}" for name, data in contents.items())
    contents[f"{info}/RECORD"] = _lines(*listed, f"{info}/RECORD,,")

    path = Path(folder, f"{_NAME}-{VERSION}-{_TAG}.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in contents.items():
            wheel.writestr(name, data)
    return str(path)


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
