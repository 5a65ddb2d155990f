"""What the translator knows about the JUEL runtime and JavaScript's built-ins.

It asks the runtime itself, so that the two cannot drift apart.
"""

import json
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import quickjs

_DESCRIBE = """(() => {
  const own = (value) => Object.getOwnPropertyNames(Object(value));
  const globals = own(globalThis);
  return {
    methods: $juel.methodSignatures,
    functions: Object.keys($juel.functions),
    javascript_globals: globals,
    javascript_statics: globals.flatMap((g) => own(globalThis[g]).map((key) => `${g}.${key}`)),
    javascript_methods: [Array, String, Number, Object].flatMap((type) => own(type.prototype)),
  };
})()"""


@dataclass(frozen=True)
class Library:
    """Sets of names. JUEL's methods and functions are written `name/number of arguments`."""

    methods: frozenset[str]
    functions: frozenset[str]
    javascript_globals: frozenset[str]
    javascript_statics: frozenset[str]
    javascript_methods: frozenset[str]


@cache
def library() -> Library:
    return Library(**{kind: frozenset(names) for kind, names in _ask(_DESCRIBE).items()})


@lru_cache(maxsize=1024)
def is_portable(pattern: str) -> bool:
    """Whether a Java regular expression has a JavaScript equivalent."""
    return bool(_ask(f"$juel.isPortable({json.dumps(pattern)})"))


def _ask(question: str) -> Any:
    context = quickjs.Context()
    for name in ("operators.js", "methods.js"):
        context.eval(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    return json.loads(context.eval(f"JSON.stringify({question})"))
