from tests.training.conftest import home, packed, prose, weather  # noqa: F401
