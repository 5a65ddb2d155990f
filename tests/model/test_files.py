"""Model files as people save them, and input that is no model at all."""

import copy
import random
from pathlib import Path

import pytest
from lxml import etree

import orvanta
from orvanta.kernel.elements import BUILT_IN
from orvanta.model.document import MAX_MODEL_BYTES
from orvanta.model.reader import read_model
from orvanta.model.work import MAX_SCRIPT_CHARACTERS
from support.models import (
    element,
    error_boundary,
    error_end,
    exclusive,
    flow,
    flows,
    message,
    process,
    script,
    service,
    signal,
    sub,
    timer,
    user,
)

SAMPLE = process(
    "p",
    script("a", "def main(n):\n    return 'é'", orvanta_retries=1, inputs={"n": "1"}),
    service("b", "h", extensions='<flowable:mapException errorCode="E"/>'),
    sub("s", error_end("e", "E"), element("dataObject", "d"), flow("s_start", "e")),
    error_boundary("caught", "s", "E"),
    exclusive("g", default="g_b"),
    timer("t", "PT1H"),
    message("m", "paid", orvanta_correlationKey="id"),
    signal("i", "go"),
    user("u", orvanta_dueDate="P1D"),
    flows("start > a > g > b > s > t > m > i > u > end"),
    flow("g", "end", "n < 1"),
)


def read(source):
    return read_model(source, None, BUILT_IN)


def declaring(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{SAMPLE}'


SAVED = {
    "bytes": SAMPLE.encode(),
    "byte-order mark": declaring("UTF-8").encode("utf-8-sig"),
    "byte-order mark in text": "\ufeff" + declaring("UTF-8"),
    "CRLF": SAMPLE.replace("\n", "\r\n").encode(),
    "UTF-16": declaring("UTF-16").encode("utf-16"),
    "Latin-1": declaring("ISO-8859-1").encode("latin-1"),
    "text that declares Latin-1": declaring("ISO-8859-1"),
    "a blank line before the declaration": "\n  " + declaring("UTF-8"),
    "a blank line before the declaration, in bytes": ("\r\n" + declaring("UTF-8")).encode(),
    "a comment inside a condition": SAMPLE.replace("n &lt; 1", "n <!-- why -->&lt; 1"),
    "CDATA": SAMPLE.replace("n &lt; 1", "<![CDATA[n < 1]]>"),
    "another prefix": SAMPLE.replace("xmlns:orvanta", "xmlns:o")
    .replace(" orvanta:", " o:")
    .replace("<orvanta:", "<o:"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_model_is_the_same_however_it_was_saved(form):
    model = read(SAVED[form])
    assert (model.issues, model.digest) == ([], read(SAMPLE).digest)


@pytest.mark.parametrize("xml", [SAMPLE, declaring("UTF-8")], ids=["bare", "declared"])
def test_blank_lines_at_the_top_count_as_lines(xml):
    text = "\n\n" + xml.replace("PT1H", "soon")
    [issue] = orvanta.validate(text)
    assert "soon" in text.splitlines()[issue.line - 1]


def test_documentation_inside_a_condition_cuts_none_of_it_off():
    model = read(SAMPLE.replace("n &lt; 1", "n <documentation>why</documentation>&lt; 1"))
    assert model.definitions["p"].flows["g_end"].condition.text == "n < 1"


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("", "not_xml"),
        (b"\x00\xff\xfe", "not_xml"),
        ("order.bpmn", "not_xml"),
        (SAMPLE[:-20], "not_xml"),
        (None, "not_xml"),
        (b'<?xml version="1.0" encoding="made-up"?><a/>', "not_xml"),
        ("<a>" * 5000 + "</a>" * 5000, "not_xml"),
        ("<a>\ud800</a>", "unreadable"),
        (Path("no/such.bpmn"), "unreadable"),
        (Path("a\0"), "unreadable"),
        (Path(), "unreadable"),
        ("<definitions/>", "not_bpmn"),
        (b"<" * (MAX_MODEL_BYTES + 1), "too_large"),
        ('<!DOCTYPE d [<!ENTITY e "x">]>' + SAMPLE.replace("PT1H", "&e;"), "entities"),
        ('<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"/>', "no_process"),
        (process("p"), "no_start_event"),
        (process(None, flows("start > end")), "invalid_attribute"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_input_that_is_no_model_gives_one_error(source, code):
    assert [(issue.severity, issue.code) for issue in orvanta.validate(source)] == [("error", code)]


@pytest.mark.parametrize(
    ("files", "code"),
    [
        (["a.sh"], "unreadable"),
        ({"a.sh": b"echo"}, "unreadable"),
        ({"a.sh": "echo \ud800"}, "invalid_script"),
        ({"a.sh": "echo \0"}, "invalid_script"),
        ({"a.sh": "#" * (MAX_SCRIPT_CHARACTERS + 1)}, "invalid_script"),
    ],
    ids=range(5),
)
def test_unusable_script_files_are_refused(files, code):
    xml = process("p", service("a", orvanta_scriptPath="./a.sh"), flow("start", "a"))
    assert [issue.code for issue in orvanta.validate(xml, files)] == [code]


def test_only_executable_processes_of_a_file_are_deployed():
    def beside(other):
        inner = other[other.index("<process") : other.index("</definitions>")]
        return read(SAMPLE.replace("</definitions>", f"{inner}</definitions>"))

    drawing = beside(process("q", element("callActivity", "c"), isExecutable="false"))
    assert ([*drawing.definitions], drawing.errors) == (["p"], [])
    assert [issue.code for issue in drawing.issues] == ["not_executable"]
    assert [*beside(process("q", flows("start > end"))).definitions] == ["p", "q"]
    assert [issue.code for issue in beside(process("p", flows("start > end"))).issues] == [
        "duplicate_id"
    ]


ODD_TEXTS = ["", " ", "${", "a:b", "s", "g_b", "start", "²", "-1", "P1.5Y", "x" * 300, "{}", "true"]


def damage(root, rng):
    elements = list(root.iterdescendants())
    victim, other = rng.choice(elements), rng.choice(elements)
    match rng.randrange(6):
        case 0:
            victim.getparent().remove(victim)
        case 1:
            other.append(copy.deepcopy(victim))
        case 2:
            victim.tag = other.tag
        case 3:
            victim.text = rng.choice(ODD_TEXTS)
        case 4 if victim.attrib:
            del victim.attrib[rng.choice(victim.keys())]
        case _ if other.attrib:
            rng.choice([victim, other]).set(rng.choice(other.keys()), rng.choice(ODD_TEXTS))


def test_validate_never_raises_on_a_damaged_model_and_always_names_the_line():
    rng, refused = random.Random(1), 0
    for _ in range(1000):
        root = etree.fromstring(SAMPLE)
        for _ in range(rng.randint(1, 4)):
            damage(root, rng)
        issues = orvanta.validate(etree.tostring(root))
        assert all(issue.message.startswith(f"model:{issue.line}: ") for issue in issues)
        refused += any(issue.severity == "error" for issue in issues)
    assert refused > 500
