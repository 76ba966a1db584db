"""Runs the cmocka programs."""
import pytest

from harness import BUILD, PROJECT, run

pytestmark = pytest.mark.unmounted


@pytest.mark.parametrize("name", sorted(path.stem for path in PROJECT.glob("tests/unit/*.c")))
def test_unit(name):
    assert "PASSED" in run(BUILD / f"tests/unit_{name}").stderr
