import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orvanta.expression import ExpressionError, JavaScript, compile_expression

BIG = 2**63 - 1


@pytest.mark.parametrize(
    ("text", "variables", "expected"),
    [
        ("Math.round(total * 100)", {"total": 12.345}, 1235),
        ("{id, n: 1}", {"id": "a"}, {"id": "a", "n": 1}),
        ("`${a}\\n${b.c}`", {"a": 1, "b": {"c": 2}}, "1\n2"),
        ("[...xs, ...ys]", {"xs": [1], "ys": [2]}, [1, 2]),
        ("größe + 名前 + e\u0301", {"größe": 1, "名前": 2, "e\u0301": 3}, 6),
        ("\\u0061b + \\u{61}c", {"ab": 1, "ac": 2}, 3),
        ("a +\u00a0b", {"a": 1, "b": 2}, 3),
        ("1 + // so.\na", {"a": 1}, 2),
        ("this.a", {"a": 1}, 1),
        ("\ufeff\r\n a > 1;\r\n", {"a": 2}, True),
        ("a // why", {"a": None}, None),
        ("package.weight", {"package": {"weight": 3}}, 3),
        ("typeof missing", {}, "undefined"),
        ("new Date(0)", {}, "1970-01-01T00:00:00.000Z"),
        ("new Date(2030, 0, 1)", {}, "2030-01-01T00:00:00.000Z"),
        ("xs.map(parseFloat).concat(parseInt('3'))", {"xs": ["1.5"]}, [1.5, 3]),
        ("'${a}'", {"a": 1}, "${a}"),
        ("n + 1", {"n": 2**40}, 2**40 + 1),
    ],
)
def test_an_expression_gives_its_value(run, text, variables, expected):
    assert run(text, variables) == expected


def test_properties_and_keywords_are_not_among_the_names():
    assert compile_expression("typeof order.lines[i].sku === null").names == {"order", "i"}


@pytest.mark.parametrize(
    ("value", "holds"), [(0, False), ("", False), (None, False), ("false", True), ([], True)]
)
def test_a_condition_follows_truthiness(run, value, holds):
    assert run("x", {"x": value}, condition=True) is holds


@pytest.mark.parametrize("condition", [False, True])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("missing > 1", 'unknown variable "missing"'),
        ("o.a.b", "cannot read property 'b'"),
        ("(() => { throw new Error('one\\ntwo') })()", "Error: one two"),
        ("(() => { throw {code: 1} })()", '{"code":1}'),
        ("o.a", "undefined"),
        ("0 / 0", "NaN"),
        ("1 / 0", "Infinity"),
        ("({a: [NaN]})", "NaN"),
        ("() => 1", "function"),
        ("({f() {}})", 'at "f" is a function'),
        ("Symbol()", "symbol"),
        ("(async () => true)()", "Promise"),
        ("import('os')", "Promise"),
        ("new Set([1])", "Set"),
        ("new Date('soon')", "invalid date"),
        ("(a => a[0] = a)([])", "circular"),
        ("(function f() { f() })()", "stack"),
        ("'x'.repeat(1e9).split('')", "memory limit"),
        ("o = 1", 'cannot assign to "o"'),
        ("typo = 1", 'unknown variable "typo"'),
    ],
)
def test_a_failure_is_an_error_and_never_false(run, text, message, condition):
    with pytest.raises(ExpressionError, match=re.escape(message)):
        run(text, {"o": {}}, condition=condition)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "empty"),
        ("a +", "ends too soon"),
        ("a +* 2", "column 4"),
        ("a &&\n b c", "line 2"),
        ("amount > 1,500", "one expression"),
        ("1) + (2", "one expression"),
        ("1)})(), (() => {return (2", "one expression"),
        ("1 /*", "syntax error"),
        ("a; b", "syntax error"),
        ("a ==== `${b}`", "syntax error"),
        ("a\0", "NUL"),
        ("." * 90_000, "syntax error"),
        ("${" + "\\'" * 45_000, "never closed"),
        ("(" * 40_000 + "1" + ")" * 40_000, "nested"),
        ("1+" * 60_000 + "1", "longer than"),
        (f"id === {BIG}", f"write {BIG}n"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_text_is_refused_when_it_is_compiled(text, message):
    with pytest.raises(ExpressionError, match=message):
        compile_expression(text)


@pytest.mark.parametrize(
    "name", ["name", "Date", "JSON", "Object", "escape", "globalThis", "arguments", "__proto__"]
)
def test_a_variable_shadows_a_global(run, name):
    assert run(f"[{name}]", {name: 5}) == [5]
    assert run(f"${{{name} + 1}}", {name: 5}) == 6


@pytest.mark.parametrize(
    "name", ["escape", "eval", "isNaN", "performance", "constructor", "valueOf", "arguments"]
)
def test_an_absent_variable_named_like_a_global_is_unknown(run, name):
    for text in (f"!{name}", f"Boolean({name})", f"${{!{name}}}"):
        with pytest.raises(ExpressionError, match=f'unknown variable "{name}"'):
            run(text, condition=True)


def test_a_long_integer_passes_exactly(run):
    variables = {"order": {"id": BIG, "n": 2, "more": [-BIG, 1e30]}}
    assert run("order.id", variables) == BIG
    assert run("order", variables) == variables["order"]
    assert run("order.n + 1", variables) == 3
    assert run(f"order.id === {BIG}n && `${{order.id}}` === '{BIG}'", variables) is True
    assert run("JSON.stringify([order.id])", variables) == f"[{BIG}]"
    with pytest.raises(ExpressionError, match="BigInt"):
        run("order.id + 1", variables)


def test_a_rounded_number_is_not_given_back_as_an_exact_integer(run):
    assert repr(run("2 ** 64")) == repr(float(2**64))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    value=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
@pytest.mark.parametrize("text", ["x", "${x}"])
def test_any_json_value_comes_back_unchanged(text, value):
    variables = {"x": json.dumps(value).encode()}
    assert JavaScript().evaluate(compile_expression(text), variables) == value


@pytest.mark.parametrize(
    "change",
    [
        "Math.leak = 1",
        "Math.leak ||= 1",
        "Math.leak >>= 1",
        "Math.leak++ > 0",
        "delete Math.abs",
        "Reflect.set(Math, 'leak', 1)",
        "Reflect.set?.(Math, 'leak', 1)",
        "Reflect.set // -\n(Math, 'leak', 1)",
        "Reflect.set.bind(0, Math, 'leak')``",
        "x ${Math.leak = 1}",
    ],
)
def test_nothing_leaks_into_the_next_evaluation(run, change):
    run(change)
    assert run("'leak' in Math || !Math.abs") is False
    assert run("Reflect.has(Math, 'leak') || !Math.abs") is False


def test_a_variable_is_gone_in_the_next_evaluation(run):
    assert run("typeof a", {"a": 1}) == "number"
    assert run("typeof a") == "undefined"


@pytest.mark.parametrize("name", ["require", "process", "std", "os", "fetch", "print"])
def test_there_is_no_host_object(run, name):
    assert run(f"Function('return typeof {name}')()") == "undefined"


@pytest.mark.parametrize("text", ["rows.length", "${rows.size()}"])
def test_large_variables_do_not_count_against_the_limits(run, text):
    rows = [{"id": BIG, "n": n} for n in range(50_000)]
    assert run(text, {"rows": rows}, engine=JavaScript(seconds=0.05, megabytes=1)) == len(rows)
