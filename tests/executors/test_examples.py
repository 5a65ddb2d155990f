import re

import pytest

from orvanta.testing import Sandbox
from orvanta_executors import LANGUAGES, Runners, Script, find_language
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


MANUAL = (ROOT / "docs" / "languages.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(("spelling", "source"), BLOCKS, ids=[name for name, _ in BLOCKS])
def test_the_manuals_scripts_quote_the_same_total(backends, spelling, source):
    language = find_language(spelling).name
    resource = backends.resource(language)
    with Runners(resources={"shop": resource}) as runners:
        script = Script(language, source, "quote")
        outcome = runners.run(script, {"quantity": 4}, timeout=60, resource=resource and "shop")
    assert outcome.result in ({"total": 1000}, [{"total": 1000}])


@pytest.mark.parametrize("language", LANGUAGES.values(), ids=LANGUAGES)
def test_the_manual_lists_each_language_with_its_main_extension(language):
    assert f"| `{language.name}` | `{language.extensions[0]}`" in MANUAL
