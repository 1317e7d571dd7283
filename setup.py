"""For tools that want a setup script, such as Beam's --setup_file. See pyproject.toml."""

from setuptools import setup

setup()
