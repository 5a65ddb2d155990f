import json
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
VARIABLES = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
EXAMPLES = re.findall(r"^\| `(.+)` \| `(.+)` \|$", PAGE.partition("\n## ")[0], re.MULTILINE)
assert EXAMPLES


@pytest.mark.parametrize(("text", "result"), EXAMPLES)
def test_each_example_in_the_manual_gives_its_result(run, text, result):
    assert repr(run(text, VARIABLES)) == repr(json.loads(result))
