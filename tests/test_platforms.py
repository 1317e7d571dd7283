import importlib.metadata
import platform

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from shardmill.platforms import require_supported_platform


@pytest.mark.parametrize(("system", "machine"), [("Windows", "AMD64"), ("Darwin", "x86_64")])
def test_an_unsupported_platform_is_told_what_is_supported(system, machine, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    with pytest.raises(ImportError, match="It supports Linux"):
        require_supported_platform()


@pytest.mark.parametrize("name", ["apache-beam", "numba"])
def test_libraries_whose_private_parts_we_use_are_capped_at_the_tested_version(name):
    needed = map(Requirement, importlib.metadata.requires("shardmill"))
    allowed = next(one for one in needed if one.name == name and not one.marker).specifier
    tested = Version(importlib.metadata.version(name))
    assert tested in allowed and f"{tested.major}.{tested.minor + 1}" not in allowed
