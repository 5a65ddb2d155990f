import re

import pytest

from orvanta.expression import ExpressionError, compile_expression, compile_template, is_template

VARIABLES = {
    "yes": True,
    "nothing": None,
    "n": 7,
    "whole": 4.0,
    "id": 2**62 + 1,
    "s": "Hello, World",
    "xs": [1, "a", 2.5],
    "order": {"total": 120, "customer": None, "length": 9},
    "class": "first",
    "notes": "",
    "größe": 3,
    "orvanta": {"instanceId": "i-1", "businessKey": "k-1"},
}


def same(actual, expected):
    """Unlike ==, tells 1 from 1.0 and True."""
    return repr(actual) == repr(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("yes == 'true'", True),
        ("yes eq 'TRUE' and not (n ne '7')", True),
        ("'1' + '2'", 3),
        ("'1.5' * 2", 3.0),
        ("nothing + 1", 1),
        ("n div 2", 3.5),
        ("-n mod 4", -3),
        ("1 + 2 * 3 - 4 - 1", 2),
        ("007", 7),
        ("whole", 4.0),
        ("whole == 4", True),
        ("-2 < -0.5 and -0.5 > -1 and id > 0.5", True),
        ("id + 1", 2**62 + 2),
        (f"id == {2**62}", False),
        ("nothing lt 1 or nothing ge 1", False),
        ("nothing == 0", False),
        ("'10' < '9'", True),
        ("'10' gt 9", True),
        ("'yes' || false", False),
        ("yes or missing", True),
        ("n le 7 ? 'low' : n gt 9 ? 'high' : 'middle'", "low"),
        ("yes ? n:not(yes)", 7),
        ("empty notes && empty nothing && !empty xs && !empty 0", True),
        ("order.customer.address.city", None),
        ("order.constructor", None),
        ("order['total']", 120),
        ("order.length", 9),
        ("xs['1']", "a"),
        ("xs[3]", None),
        ("class == 'first'", True),
        ("größe", 3),
        (r"'it\'s }'", "it's }"),
    ],
)
def test_operators_follow_juels_coercions(run, text, expected):
    assert same(run(f"${{{text}}}", VARIABLES), expected)
    assert same(run(f" #{{ {text} }}\r\n", VARIABLES), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s.length()", 12),
        ("s.equalsIgnoreCase('hello, world')", True),
        ("s.substring(0, 5).toUpperCase().concat(n)", "HELLO7"),
        ("s.replace('l', '$&')", "He$&$&o, Wor$&d"),
        ("s.replaceAll('(l+)o', '<$1>')", "He<ll>, World"),
        ("s.matches('Hello')", False),
        (r"s.matches('(?i)hello\\,\\s\\w+')", True),
        ("'a,b,,'.split(',')", ["a", "b"]),
        ("'a,b,c'.split(',', 2)", ["a", "b,c"]),
        ("xs.size() == 3 && xs.contains('a') && !xs.contains('1')", True),
        ("order.containsKey('customer') ? order.get('total') : 0", 120),
        ("whole.toString()", "4.0"),
        ("nothing.equals('a')", None),
        ("execution.getVariable('n') + 1", 8),
        ("execution.getVariable('missing')", None),
        ("execution.hasVariable('nothing') && !task.hasVariable('missing')", True),
        ("execution.processInstanceId", "i-1"),
        ("execution.getProcessBusinessKey()", "k-1"),
        ("vars:get(n)", 7),
        ("vars:getOrDefault('missing', 1) + 1", 2),
        ("var:eq(n, 7) && variables:gte(n, 7) && !vars:lt(missing, 1)", True),
        ("vars:notEquals(missing, 1) || vars:exists(nothing) || vars:isNotEmpty(notes)", False),
        ("vars:contains(xs, 1, 'b')", False),
        ("vars:containsAny(xs, 1, 'b')", True),
        ("vars:base64(class)", "Zmlyc3Q="),
    ],
)
def test_java_methods_and_flowable_functions_keep_their_meaning(run, text, expected):
    assert same(run(f"${{{text}}}", VARIABLES), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n === 7", True),
        ("Math.round(n / 2)", 4),
        ("Math.PI > 3", True),
        ("xs.length > 0 and s.length == 12", True),
        ("xs.includes(1)", True),
        ("parseInt('12px')", 12),
        ("n.toString(2)", "111"),
        ("order.missing == undefined", True),
        ("({a: {n}})", {"a": {"n": 7}}),
        ("`${n}'`", "7'"),
        ("/[}']/.test(s)", False),
    ],
)
def test_javascript_inside_the_braces_is_javascript(run, text, expected):
    assert same(run(f"${{{text}}}", VARIABLES), expected)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("${execution.setVariable('a', 1)}", "only read"),
        ("${execution.getVariable(name)}", "written out"),
        ("${execution.getVariableLocal('a')}", "scopes"),
        ("${execution.eventName}", "no equivalent"),
        ("${execution}", "Java object"),
        ("${execution.getVariable('a') === 1}", "JavaScript has no execution"),
        ("${pricing.quote(order)}", "cannot call Java code"),
        ("${xs.add(1)}", "add()"),
        ("${date:format(day)}", "no function date:format()"),
        ("${vars:get(a, b)}", "no function vars:get()"),
        ("${s.matches('a++')}", "Java's own syntax"),
        ("${s.matches('[a-z&&[^b]]')}", "Java's own syntax"),
        ("${a and}", "ends too soon"),
        ("${a android}", 'unexpected "android"'),
        ("${a", "never closed"),
        ("${ }", "empty"),
        ("${" + "!" * 5000 + "a}", "nested"),
    ],
    ids=lambda value: value[:40],
)
def test_what_has_no_faithful_translation_is_refused_with_the_reason(text, reason):
    with pytest.raises(ExpressionError, match=re.escape(reason)):
        compile_expression(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${missing == null}", 'unknown variable "missing"'),
        ("${s + n}", "+ only adds"),
        ("${s == 1}", "as an integer"),
        ("${n}", "as true or false"),
        ("${n / 0}", "as true or false"),
        ("${0 / 0 > 1}", "NaN"),
        ("${id * 0.5 > 1}", "rounded"),
        ("${xs.get(3)}", "out of range"),
        ("${n.size()}", "no method size()"),
        ("${n.total}", 'no property "total"'),
        ("${yes} && ${yes}", "inside one"),
        ("x${order.missing?.a}", "undefined"),
    ],
)
def test_a_failing_condition_is_an_error_and_never_false(run, text, message):
    with pytest.raises(ExpressionError, match=re.escape(message)):
        run(text, VARIABLES, condition=True)


@pytest.mark.parametrize(
    ("value", "holds"), [(True, True), ("True", True), ("false", False), (None, False)]
)
def test_a_condition_is_coerced_to_a_boolean(run, value, holds):
    assert run("${x}", {"x": value}, condition=True) is holds


def test_long_and_deep_expressions_within_the_limit_run(run):
    assert run("${" + " or ".join(f"n == {k}" for k in range(2000, 0, -1)) + "}", VARIABLES)
    assert run("${" + " + ".join("n" * 200) + "}", VARIABLES) == 1400


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kermit", "kermit"),
        ("", ""),
        ('"); `a` \\ \0', '"); `a` \\ \0'),
        (r"\${n}", "${n}"),
        ("${xs}", [1, "a", 2.5]),
        (" ${n}\n", 7),
        ("PT${n}M", "PT7M"),
        ("${n}#{n}", "77"),
        ("${nothing}|${whole}|${1e7}|${xs}|${id}", f"|4.0|1.0E7|[1, a, 2.5]|{2**62 + 1}"),
        ("${Math.max(n, 9)} ${n / 7} ${new Date(0)}", "9 1.0 1970-01-01T00:00:00.000Z"),
        ('{"it\'s": ${n}} \\#{n} `', '{"it\'s": 7} #{n} `'),
    ],
)
def test_a_template_is_literal_but_for_its_parts(run, text, expected):
    assert same(run(text, VARIABLES, compile=compile_template), expected)
    assert compile_template(text).text == text


def test_mixed_text_is_an_expression_too(run):
    assert run("Order ${n} of ${order.total}", VARIABLES) == "Order 7 of 120"


def test_only_text_with_an_unescaped_part_is_a_template():
    texts = ["a${b}", "#{b}", "$5 {b}", r"\${b}"]
    assert [is_template(text) for text in texts] == [True, True, False, False]
