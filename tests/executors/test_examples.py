import pytest

from orvanta.testing import Sandbox
from orvanta_executors import LANGUAGES
from support.programs import ROOT


@pytest.mark.timeout(600)
@pytest.mark.parametrize("language", LANGUAGES)
def test_each_languages_example_quotes_a_total_and_declines_where_it_can(backends, language):
    resource = backends.resource(language)
    with Sandbox(resources={"shop": resource} if resource else {}) as box:
        assert not box.deploy(ROOT / "examples" / "languages" / f"{language}.bpmn").warnings
        quoted = box.start(f"quote_{language}", {"quantity": 4})
        assert box.instance(quoted.id).variables.get("total") == 1000, list(box.incidents())

        if LANGUAGES[language].no_business_error is None:
            declined = box.start(f"quote_{language}", {"quantity": 500})
            assert "declined" in [event.element_id for event in box.history(declined.id)]
