"""Refuses a platform before pip tries to build the dependencies. The rest is in pyproject.toml."""

import runpy

from setuptools import setup

runpy.run_path("shardmill/platforms.py")["require_supported_platform"]()
setup()
