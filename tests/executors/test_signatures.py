"""Signatures read at deploy time, with no runtime."""

import pytest

from orvanta_executors import Script, ScriptError, read_signature


def read(language, source):
    """Such as "a b? ...": b is optional, and further names are taken."""
    signature = read_signature(Script(language, source, "job"))
    if signature is None:
        return None
    words = [p.name + "?" * (not p.required) for p in signature.parameters]
    return " ".join(words + ["..."] * signature.takes_rest)


@pytest.mark.parametrize(
    ("language", "source", "expected"),
    [
        ("python3", "def main(a, /, b=1, *c, d, e=2, **f): ...", "a b? d e? ..."),
        ("python3", "def main(a): ...\nasync def main(b): ...\nif x: main(1)", "b"),
        ("python3", "\n    def main(a):\n        return a\n  ", "a"),
        ("python3", "\ufeffdef main(a):\r\n    return a\r\n", "a"),
        ("python3", "def main(a): ...\nclass A:\n    def main(self): ...", "a"),
        ("python3", "from shop import charge as main", None),
        ("python3", "def main(a): ...\nmain = wrap(main)", None),
        ("python3", "# /// script\n# requires-python = '>=4'\n# ///\nnew syntax", None),
        ("bun", "function main(a, b = f(1, 2), /* c, */ d?: string) {}", "a b? d?"),
        ("bun", "export const main = async <T>(a: Map<T, T>, ...rest) => 1", "a"),
        ("bun", "const main = a => a", "a"),
        ("bun", "export default async function main({ a, b = 1, c: d, ...e }) {}", "a b? c ..."),
        ("bun", "function main({ a, b }: { a: number; b?: string }) {}", "a b?"),
        ("bun", "function main(a: 1): 1;\nfunction main(a, b?) {}", "a b?"),
        ("bun", "const f = (a) => a; export { f as main }", None),
        ("bun", "syntax @@ of the future", None),
        ("mongodb", "async function main(db, id) {}", "id"),
        ("go", "package inner\nfunc main(a, b int, c *string) (any, error) {}", "a b c?"),
        ("rust", "fn main(mut a: i64, r#type: std::option::Option<u8>) {}", "a type?"),
        ("bash", 'b="${2:-x y}"\nreadonly a=$1\nc="${3:?}"\nd="$4-x"', "a b? c"),
        ("bash", 'say() { local text="$1"; }\na="${1}"\n# b="$2"', "a"),
        ("ansible", "- hosts: localhost", "..."),
        ("postgresql", "-- $1 a (numeric(9,2))\n-- $2 b = 5\n-- $3 is not one\nSELECT $1", "a b?"),
        ("postgresql", "SELECT $x$ $1 -- $1 a\n$x$, E'\\' $2', /* /* */ $3 */ a$1", ""),
        ("mysql", "-- :a\r\n-- :b (int) = 1\r\nSELECT :a, :b, @c := 1", "a b?"),
        ("oracledb", "-- :a\nSELECT q'[it's :b]', :A FROM dual", "a"),
        ("java", "class Main {}", None),
    ],
)
def test_parameters_are_read_from_the_source(language, source, expected):
    assert read(language, source) == expected


@pytest.mark.parametrize(
    ("language", "source", "words", "line"),
    [
        ("python3", "def main():\n    return 1\n\nx = = 2", "syntax error", 4),
        ("python3", "x = 1\nreturn x", "'return' outside function", 2),
        ("python3", "def run(): ...", "no function main", None),
        ("python3", "\n# /// script\n# dependencies = [\n# ///\ndef main(): ...", "not TOML", 2),
        ("bun", "// function main() {}\nexport function run() {}", "no function main", None),
        ("bun", "\nfunction main([a, b]) {}", "by name", 2),
        ("go", "package inner\nfunc run() {}", "no function main", None),
        ("rust", "fn run() {}", "no function main", None),
        ("postgresql", "-- $1 a\nSELECT $1,\n  $2", "declare it as `-- $2 name`", 3),
        ("mysql", "-- ? a\n-- ? b\nSELECT ?", '"b" is declared', None),
        ("duckdb", "-- nothing", "no statement", None),
        ("cobol", "", "not a script language", None),
    ],
)
def test_a_script_that_cannot_run_is_refused_with_its_line(language, source, words, line):
    with pytest.raises(ScriptError) as refusal:
        read(language, source)
    assert words in refusal.value.message
    assert refusal.value.line == line


def test_reading_a_signature_runs_none_of_the_script(tmp_path):
    assert read("python3", f"open({str(tmp_path / 'ran')!r}, 'w')\ndef main(a): ...") == "a"
    assert not (tmp_path / "ran").exists()
