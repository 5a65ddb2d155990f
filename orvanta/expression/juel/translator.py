"""Translates JUEL to JavaScript that calls the `$juel` runtime."""

import json
import re
from dataclasses import dataclass
from functools import cache

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from orvanta.expression.contract import Expression, ExpressionError
from orvanta.expression.juel.library import is_portable, library

MAX_DEPTH = 200

_OPERATORS = {
    "==": "eq",
    "!=": "ne",
    "<": "lt",
    ">": "gt",
    "<=": "le",
    ">=": "ge",
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "div",
    "%": "mod",
}
_PREFIXES = {"!": "not", "-": "negate"}
_INSTANCE_PROPERTIES = {
    "processInstanceId": "instanceId",
    "processInstanceBusinessKey": "businessKey",
    "processBusinessKey": "businessKey",
    "businessKey": "businessKey",
}
_VARIABLE_READERS = {"getVariable": "lookUp", "hasVariable": "has"}
_PATTERN_METHODS = ("matches", "replaceAll", "replaceFirst", "split")


class NotJuelError(ExpressionError):
    """The text is not JUEL, though it may be JavaScript."""


@dataclass(frozen=True, slots=True)
class _Code:
    """A translated piece of an expression."""

    source: str
    names: frozenset[str] = frozenset()
    depth: int = 0
    identifier: str | None = None
    """Its name, if it is a bare name."""
    string: str | None = None
    """Its value, if it is a string literal."""


def translate(text: str) -> Expression:
    """Translate what stands between `${` and `}`."""
    try:
        code = _parser().parse(text)
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise NotJuelError("the expression ends too soon") from None
        rest = text[error.pos_in_stream :].split()[0][:20]
        raise NotJuelError(f'unexpected "{rest}"') from None
    assert isinstance(code, _Code)
    return Expression(text, _value(code), code.names, "juel", inert=True)


@cache
def _parser() -> Lark:
    return Lark.open(
        "grammar.lark", __file__, start="expression", parser="lalr", transformer=_Translator()
    )


def _value(code: _Code) -> str:
    if code.identifier == "execution":
        raise ExpressionError("execution is a Java object, and cannot be used as a value")
    return code.source


def _combine(pattern: str, *parts: _Code) -> _Code:
    depth = 1 + max(part.depth for part in parts)
    if depth > MAX_DEPTH:
        raise ExpressionError(f"the expression is nested more than {MAX_DEPTH} deep")
    names = frozenset[str]().union(*(part.names for part in parts))
    return _Code(pattern.format(*map(_value, parts)), names, depth)


def _call(function: str, *arguments: _Code) -> _Code:
    return _combine(f"$juel.{function}({', '.join(['{}'] * len(arguments))})", *arguments)


def _junction(operator: str, operands: tuple[_Code, ...]) -> _Code:
    return _combine(f"({operator.join(['$juel.bool({})'] * len(operands))})", *operands)


def _string(value: str) -> _Code:
    return _Code(json.dumps(value), string=value)


def _read(reader: str, name: str) -> _Code:
    return _Code(f"$juel.{reader}($variables, {json.dumps(name)})", frozenset([name]))


def _variable_name(caller: str, name: str | None) -> str:
    if name is None:
        raise ExpressionError(f"{caller} needs the variable's name written out, not computed")
    return name


def _instance_property(name: str, written: str) -> _Code:
    if name not in _INSTANCE_PROPERTIES:
        raise ExpressionError(f"execution.{written} has no equivalent outside a Java engine")
    return _call("get", _read("variable", "orvanta"), _string(_INSTANCE_PROPERTIES[name]))


def _execution_method(owner: str, name: str, arguments: tuple[_Code, ...]) -> _Code:
    called = f"{owner}.{name}()"
    if name in _VARIABLE_READERS and len(arguments) in (1, 2):
        # A second argument only tells a Java engine how to fetch the variable.
        return _read(_VARIABLE_READERS[name], _variable_name(called, arguments[0].string))
    if name.startswith(("set", "remove")):
        raise ExpressionError(f"{called} writes, and expressions only read: use an output binding")
    if name.removesuffix("Local") in _VARIABLE_READERS:
        plain = name.removesuffix("Local")
        raise ExpressionError(f"{called} depends on a Java engine's scopes: use {plain}('name')")
    getter = re.sub(r"^get(\w)", lambda match: match[1].lower(), name)
    return _instance_property(getter, f"{name}()")


@v_args(inline=True)
class _Translator(Transformer[Token, _Code]):
    """Runs as the parser reduces each rule, so deep input never recurses."""

    def choose(self, condition: _Code, then: _Code, otherwise: _Code) -> _Code:
        return _combine("($juel.bool({}) ? {} : {})", condition, then, otherwise)

    def any(self, *operands: _Code) -> _Code:
        return _junction(" || ", operands)

    def all(self, *operands: _Code) -> _Code:
        return _junction(" && ", operands)

    def binary(self, left: _Code, operator: str, right: _Code) -> _Code:
        return _call(_OPERATORS.get(operator, operator), left, right)

    def prefix(self, operator: str, operand: _Code) -> _Code:
        return _call(_PREFIXES.get(operator, operator), operand)

    def constant(self, word: str) -> _Code:
        return _Code(str(word))

    def number(self, digits: str) -> _Code:
        # The runtime keeps Java's integers as BigInts and its doubles as Numbers.
        plain = re.sub(r"^0+(?=\d)", "", digits)
        return _Code(f"{plain}n" if plain.isdigit() else plain)

    def string(self, quoted: str) -> _Code:
        return _string(re.sub(r"\\(.)", r"\1", quoted[1:-1]))

    def variable(self, name: str) -> _Code:
        if name in ("undefined", "NaN", "Infinity"):
            raise NotJuelError(f"{name} is JavaScript")
        read = _read("variable", str(name))
        return _Code(read.source, read.names, identifier=str(name))

    def arguments(self, *arguments: _Code) -> tuple[_Code, ...]:
        return arguments

    def index(self, base: _Code, key: _Code) -> _Code:
        return _call("get", base, key)

    def property(self, base: _Code, name: str) -> _Code:
        if base.identifier == "execution":
            return _instance_property(name, name)
        if name.isupper() and f"{base.identifier}.{name}" in library().javascript_statics:
            raise NotJuelError(f"{base.identifier}.{name} is JavaScript")
        return _call("get", base, _string(name))

    def method(self, base: _Code, name: str, arguments: tuple[_Code, ...]) -> _Code:
        known = library()
        if base.identifier == "execution" or (base.identifier == "task" and "Variable" in name):
            return _execution_method(base.identifier, name, arguments)
        if f"{base.identifier}.{name}" in known.javascript_statics:
            raise NotJuelError(f"{base.identifier}.{name}() is JavaScript")
        if f"{name}/{len(arguments)}" not in known.methods:
            if name in known.javascript_methods:
                raise NotJuelError(f"{name}() is JavaScript")
            raise ExpressionError(
                f"{name}() with {len(arguments)} argument(s) is not a method of text, numbers, "
                "lists or maps, and an expression cannot call Java code"
            )
        pattern = arguments[0].string if name in _PATTERN_METHODS else None
        if pattern is not None and not is_portable(pattern):
            raise ExpressionError(f"the pattern {pattern!r} is invalid, or needs Java's own syntax")
        return _call("call", base, _string(name), *arguments)

    def function(self, written: str, arguments: tuple[_Code, ...]) -> _Code:
        called = "".join(written.split())
        prefix, _, name = called.rpartition(":")
        if not prefix and (name in library().javascript_globals or name in ("typeof", "void")):
            raise NotJuelError(f"{name}() is JavaScript")
        signatures = library().functions & {f"{name}/{len(arguments)}", f"{name}/*"}
        if prefix not in ("var", "vars", "variables") or not signatures or not arguments:
            raise ExpressionError(
                f"there is no function {called}() with {len(arguments)} argument(s)"
            )
        first, *rest = arguments
        variable = _variable_name(f"{called}()", first.identifier or first.string)
        return _call(f'functions["{min(signatures)}"]', _read("lookUp", variable), *rest)
