"""The ways of writing a script that are particular to one language."""

import pytest

from orvanta_executors import Runners, Script

pytestmark = pytest.mark.timeout(600)
LINE = {"sku": "a", "count": 2}

RESULTS = {
    "bun needs no export": ("bun", "function main(a, b = 2) { return a + b }", {"a": 1}, 3),
    "bun destructures": ("bun", "const main = ({ a, b = 2 }) => a + b", {"a": 1}, 3),
    "bun exports under another name": (
        "bun",
        "const f = (a: number, b = 2) => a - b; export { f as main }",
        {"b": 1, "a": 5},
        4,
    ),
    "bun converts its own types": (
        "bun",
        "const main = () => [new Date(0), new Set([1]), new Map([['a', 2n ** 63n]]), undefined]",
        {},
        ["1970-01-01T00:00:00.000Z", [1], {"a": 2**63}, None],
    ),
    "bun imports built-in modules": (
        "bun",
        "import { basename } from 'path'; import fs from 'node:fs'\n"
        "export const main = () => basename('a/b') + fs.existsSync('.')",
        {},
        "btrue",
    ),
    "deno imports built-in modules by their bare names": (
        "deno",
        "import { basename } from 'path'\nconst main = () => basename('a/b')",
        {},
        "b",
    ),
    "bun takes CommonJS": (
        "bun",
        "const path = require('path')\nmodule.exports = { main: (a) => path.basename(a) }",
        {"a": "x/y"},
        "y",
    ),
    "bash gives its last line": ("bash", 'n="$1"\necho one\necho "$((n + 1))"', {"n": 1}, "2"),
    "bash may print nothing": ("bash", "true", {}, None),
    "bash does not wait for background work": ("bash", "sleep 600 &\necho done", {}, "done"),
    "bash takes CRLF": ("bash", '\ufeffa="$1"\r\necho "$a"\r\n', {"a": "x"}, "x"),
    "bash may signal its group": ("bash", "trap 'trap : TERM; kill 0' EXIT\necho ok", {}, "ok"),
    "nu takes flags": (
        "nu",
        "def main [a?: int, --unit-price: float = 1.5, --rush] { [$a $unit_price $rush] }",
        {"unit_price": 2.5, "rush": True},
        [None, 2.5, True],
    ),
    "go binds structs, in any package": (
        "go",
        'package main\ntype Line struct { Count int `json:"count"`; Extra any `json:"extra"` }\n'
        "func main(lines []Line) float64 {\n"
        "return float64(lines[0].Count) * lines[0].Extra.(float64) }",
        {"lines": [{"count": 2, "extra": 3}]},
        6,
    ),
    "rust returns plain values and borrows": (
        "rust",
        "fn main(items: &[i64], name: &String) -> (i64, usize) {\n"
        "(items.iter().sum(), name.len()) }",
        {"items": [1, 2], "name": "abc"},
        [3, 3],
    ),
    "java binds records and keeps decimals": (
        "java",
        "package shop; import java.math.*; import java.time.*; import java.util.*;\n"
        "public class Main { record Line(String sku, long count) {}\n"
        "public static Object main(List<Line> lines, BigDecimal price, LocalDate day) {\n"
        'return List.of(lines, price, new BigDecimal("0.12345678901234567890"), '
        "day.plusDays(1)); } }",
        {"lines": [LINE], "price": 19.9, "day": "2024-02-28"},
        [[LINE], 19.9, "0.12345678901234567890", "2024-02-29"],
    ),
    "kotlin suspends and binds data classes": (
        "kotlin",
        "data class Line(val sku: String, val count: Int)\n"
        "suspend fun main(lines: List<Line>, by: Long = 1): Line {\n"
        "kotlinx.coroutines.delay(1); return lines[0].copy(count = lines[0].count * by.toInt()) }",
        {"lines": [LINE], "by": 3},
        {"sku": "a", "count": 6},
    ),
    "groovy takes one untyped parameter": ("groovy", "def main(a) { a * 1.5 }", {"a": 2}, 3),
    "groovy takes a static main": ("groovy", "static main(a) { a + 1 }", {"a": 2}, 3),
    "groovy runs its top level once": (
        "groovy",
        "rate = 2\nstatic half(n) { n / 2 }\ndef main(int a, double b = a) { half(a * b * rate) }",
        {"a": 3},
        9,
    ),
    "csharp binds records and keeps decimals": (
        "csharp",
        "record Line(string sku, int count);\nclass A { static object Main(List<Line> lines, "
        "decimal price) => new object[] {\n"
        "lines, price, 0.12345678901234567890m, Guid.Empty }; }",
        {"lines": [LINE], "price": 19.9},
        [[LINE], 19.9, "0.12345678901234567890", "00000000-0000-0000-0000-000000000000"],
    ),
    "dart types its lists": (
        "dart",
        "main({List<double> prices = const [], Map<String, int>? n}) => prices.first * n!['a']!;",
        {"prices": [2], "n": {"a": 3}},
        6,
    ),
    "php needs no tag": ("php", "function main(int $a) { return $a + 1; }", {"a": 1}, 2),
    "php may be strict and indented": (
        "php",
        "\n  <?php\n  declare(strict_types=1);\n  $n = 2;\n"
        "  function main(...$rest) { global $n; return $rest['a'] * $n; }",
        {"a": 2},
        4,
    ),
    "ruby takes keywords": (
        "ruby",
        "require 'date'\ndef main(a, b: 2, **rest) = [a, b, rest, Date.new(2024, 2, 29), 1..2]",
        {"a": {"k": 1}, "c": 3},
        [{"k": 1}, 2, {"c": 3}, "2024-02-29", [1, 2]],
    ),
    "r multiplies large numbers and returns tables": (
        "rlang",
        "main <- function(n, xs) { warning('odd'); data.frame(x = xs * n) }",
        {"n": 100_000, "xs": [100_000, 1]},
        [{"x": 10**10}, {"x": 100_000}],
    ),
    "r keeps names and fractions of a second": (
        "rlang",
        "main <- function() list(c(x = 1), as.POSIXct('2024-01-01 10:00:00.1', tz = 'UTC'), NULL)",
        {},
        [{"x": 1}, "2024-01-01T10:00:00.100000Z", None],
    ),
    "powershell keeps decimals": (
        "powershell",
        "@{ a = @(19.90d, 0.12345678901234567890d) }",
        {},
        {"a": [19.9, "0.12345678901234567890"]},
    ),
    "powershell calls a function main": (
        "powershell",
        "function main($a, $b = 2) { [pscustomobject]@{ sum = $a.n + $b } }",
        {"a": {"n": 1}},
        {"sum": 3},
    ),
    "powershell keeps a list of one": ("powershell", "param($a)\n, $a", {"a": [1]}, [1]),
    "duckdb needs no resource": (
        "duckdb",
        "-- $xs\nSELECT unnest($xs) AS x, TIMESTAMP '2024-01-02 03:04' AS t, "
        "INTERVAL 90 SECOND AS i",
        {"xs": [1]},
        [{"x": 1, "t": "2024-01-02T03:04:00", "i": "PT90S"}],
    ),
}

CODES = {
    "python needs no import": ("python3", "def main(): orvanta.throw_business_error('X', 'no')"),
    "groovy attaches a property": (
        "groovy",
        "def main() { def e = new Exception(); e.metaClass.orvanta_error_code = 'X'; throw e }",
    ),
    "bun on any value": ("bun", "function main() { throw { orvanta_error_code: 'X' } }"),
    "deno on an error": (
        "deno",
        "function main() { throw Object.assign(new Error('no'), { orvanta_error_code: 'X' }) }",
    ),
    "rust as the error type": (
        "rust",
        "use crate::OrvantaBusinessError as E;\n"
        'fn main() -> Result<(), E> { Err(E::new("X", "no")) }',
    ),
    "java by a getter": (
        "java",
        "public class Main { public static void main() { throw new RuntimeException() {\n"
        'public String getOrvantaErrorCode() { return "X"; } }; } }',
    ),
    "php by a dynamic property": (
        "php",
        "function main() { $e = new Exception(); @$e->orvanta_error_code = 'X'; throw $e; }",
    ),
    "ruby by an instance variable": (
        "ruby",
        "def main = raise(RuntimeError.new.tap {\n"
        "_1.instance_variable_set(:@orvanta_error_code, :X) })",
    ),
    "r on a condition that is no error": (
        "rlang",
        "main <- function() stop(structure(class = c('declined', 'condition'), "
        "list(message = 'no', call = NULL, orvanta_error_code = 'X')))",
    ),
    "powershell on a thrown table": ("powershell", "throw @{ orvanta_error_code = 'X' }"),
    "powershell by an added property": (
        "powershell",
        "$e = [Exception]::new('no')\n$e | Add-Member orvanta_error_code X\nthrow $e",
    ),
}

FAILURES = {
    "bun throws text": ("bun", "function main() { throw 'plain' }", {}, "plain"),
    "bun returns a lone surrogate": ("bun", "const main = () => '\\ud800'", {}, "not JSON"),
    "bunnative imports a system module": (
        "bunnative",
        "import fs from 'fs'\nexport const main = () => fs.readdirSync('.')",
        {},
        "limited to fetch",
    ),
    "bunnative opens a file": ("bunnative", "const main = () => Bun.file('a')", {}, "limited to"),
    "nativets opens a file": (
        "nativets",
        "const main = () => Deno.readFileSync('a')",
        {},
        "access",
    ),
    "bash gets a NUL": ("bash", 'a="$1"', {"a": "\0"}, "NUL"),
    "go gets a fraction for an int": ("go", "func main(n int) int { return n }", {"n": 1.5}, '"n"'),
    "go gets null for an int": ("go", "func main(n int) int { return n }", {"n": None}, '"n"'),
    "java gets too large an int": (
        "java",
        "public class Main { public static int main(int n) { return n; } }",
        {"n": 2**40},
        f'parameter "n": {2**40} does not fit int',
    ),
    "ruby has no main": ("ruby", "def run = 1", {}, "no method main"),
    "nu has no main": ("nu", "def run [] { 1 }", {}, "no command main"),
    "powershell writes an error": ("powershell", "Get-Item /absent\n1", {}, "absent"),
    "postgresql has no resource": ("postgresql", "SELECT 1", {}, "needs a resource"),
}


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


@cases(RESULTS)
def test_a_script_gives_its_result(run, case):
    language, source, arguments, expected = case
    outcome = run(language, source, **arguments)
    assert (outcome.failure, outcome.result) == (None, expected)


@cases(CODES)
def test_a_business_error_carries_its_code(run, case):
    failure = run(*case).failure
    assert failure.code == "X", failure


@cases(FAILURES)
def test_a_failure_names_its_cause(run, case):
    language, source, arguments, words = case
    assert words in run(language, source, **arguments).failure.message


def test_a_shell_scripts_result_file_does_not_reach_its_next_job(run):
    source = 'n="$1"\nif [ "$n" = 1 ]; then echo "[1]" > result.json; fi\necho plain'
    assert [run("bash", source, n=n).result for n in (1, 2)] == [[1], "plain"]


def test_a_mongodb_script_has_a_connected_db(backends):
    source = """
import { Decimal128, Long } from "mongodb";
export async function main(sku) {
  const price = new Decimal128("19.90"), big = Long.MAX_VALUE;
  await db.collection("lines").insertOne({ _id: new ObjectId("0".repeat(24)), sku, price, big });
  return db.lines.find({ sku });
}"""
    with Runners(resources={"shop": backends.resource("mongodb")}) as runners:
        outcome = runners.run(
            Script("mongodb", source, "job"), {"sku": "a"}, timeout=60, resource="shop"
        )
    assert outcome.failure is None
    assert outcome.result == [{"_id": "0" * 24, "sku": "a", "price": 19.9, "big": 2**63 - 1}]
