import json

import pytest

from orvanta.expression import JavaScript, compile_expression


@pytest.fixture
def run():
    """Compile and evaluate as the engine does: with only the variables that are named."""

    def run(text, variables=None, *, compile=compile_expression, engine=None, condition=False):
        expression = compile(text)
        named = {
            name: json.dumps(value).encode()
            for name, value in (variables or {}).items()
            if name in expression.names
        }
        engine = engine or JavaScript()
        return (engine.test if condition else engine.evaluate)(expression, named)

    return run
