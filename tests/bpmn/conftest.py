import pytest

from support.boxes import Box


@pytest.fixture
def box():
    with Box() as sandbox:
        yield sandbox
