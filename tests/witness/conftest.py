import pytest

from tests.witness.emulator import Emulator


@pytest.fixture(scope="session")
def emulator() -> Emulator:
    return Emulator()
