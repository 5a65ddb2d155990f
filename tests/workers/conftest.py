import pytest


@pytest.fixture(scope="module", params=["true", "false"], ids=["shortcuts", "no-shortcuts"])
def shortcuts(request):
    return request.param
