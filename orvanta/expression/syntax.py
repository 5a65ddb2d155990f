"""Checks JavaScript text without running it, and finds the names that it reads."""

import re
import threading

import quickjs

from orvanta.expression.contract import Expression, ExpressionError

_ESCAPE = re.compile(r"\\u(?:([0-9a-fA-F]{4})|\{0*([0-9a-fA-F]{1,5})\})")
_LETTER = r"(?:[\w$]|[^\x00-\x7f\s\ufeff])"
_WORD = re.compile(rf"(\.{{0,3}})({_LETTER}+)")
_LONG_INTEGER = re.compile(r"(?<![\w.$])\d[\d_]{15,400}(?![\w.])")
_KEYWORDS = frozenset(
    re.findall(
        r"\w+",
        """break case catch class const continue debugger default delete do else enum export
        extends false finally for function if import in instanceof new null return super switch
        this throw true try typeof var void while with""",
    )
)
# Only strict mode reserves these, and `package` is a likely name for a variable.
_STRICT_KEYWORDS = frozenset(
    re.findall(r"\w+", "implements interface let package private protected public static yield")
)

# Code with none of these makes no call and no assignment. A match inside a string only costs time.
_MAY_CHANGE_STATE = re.compile(
    r"""[{`] | \+\+ | -- | << | >> | /[/*] | delete | new
    | (?<![=!<>])=(?!=)
    | [^-+*%&|!?:<>=,(\[\s]\s*+\(""",
    re.VERBOSE,
)

_thread = threading.local()


def compile_javascript(text: str) -> Expression:
    """Compile text that must be exactly one JavaScript expression."""
    code = text.strip().rstrip("; \t\r\n")
    if not code:
        raise ExpressionError("the expression is empty")
    if "\0" in code:
        raise ExpressionError("the expression holds a NUL character")
    names = _names(code)
    strict = "" if names & _STRICT_KEYWORDS else '"use strict";'
    source = f"(() => {{{strict} return (\n{code}\n)}})()"
    if problem := _syntax_error(source):
        raise ExpressionError(_describe(problem, code))
    # No text can close both kinds of bracket, so it cannot leave its wrapper. The conditional
    # also refuses a bare comma, which would read `amount > 1,000` as zero.
    if _syntax_error(f"[0 ?\n{code}\n: 0]"):
        raise ExpressionError("syntax error: expected one expression, found a stray , or )")
    _refuse_rounded_integers(code)
    return Expression(text, source, names, inert=not _MAY_CHANGE_STATE.search(code))


def is_javascript(text: str) -> bool:
    """Whether the text is one valid JavaScript expression."""
    try:
        compile_javascript(text)
    except ExpressionError:
        return False
    return True


def assigns_to_property(expression: Expression) -> bool:
    """Whether code with no block or object literal has `a.b = c`, where `==` must be meant."""
    source = expression.source
    if expression.dialect != "javascript" or len(_outside_text(r"\{", source)) > 1:
        return False
    return bool(_outside_text(r"(?:\.\s*[\w$]++|\])\s*+=(?![=>])", source))


def _outside_text(pattern: str, source: str) -> list[int]:
    ends = [match.end() for match in re.finditer(pattern, source)]
    return [end for end in ends if _syntax_error(f"{source[:end]}@{source[end:]}")]


def _names(code: str) -> frozenset[str]:
    """Every word that is not a keyword or a property. Words in strings are a harmless excess."""
    plain = _ESCAPE.sub(lambda match: chr(int(match[1] or match[2], 16)), code)
    words = _WORD.findall(plain)
    through_this = ("", "this") in words
    found = {word for dots, word in words if dots != "." or through_this}
    return frozenset(word for word in found - _KEYWORDS if word[0] not in "0123456789")


def _syntax_error(source: str) -> str | None:
    # A context must stay on one thread, and making one costs thirty times as much as a parse.
    if not hasattr(_thread, "context"):
        _thread.context = quickjs.Context()
        _thread.context.set_max_stack_size(256 * 1024)
    try:
        _thread.context.compile(source)
    except quickjs.StackOverflow:
        raise ExpressionError("the expression is nested too deeply") from None
    except (quickjs.JSException, UnicodeError) as error:
        return str(error)
    return None


def _describe(problem: str, code: str) -> str:
    reason = problem.splitlines()[0].removeprefix("SyntaxError: ")
    place = re.search(r"<input>:(\d+):(\d+)", problem)
    if place is None:
        return f"syntax error: {reason}"
    line, lines = int(place[1]) - 1, code.count("\n") + 1
    if line > lines:
        return "syntax error: the expression ends too soon"
    where = f"line {line}, column {place[2]}" if lines > 1 else f"column {place[2]}"
    return f"syntax error at {where}: {reason}"


def _refuse_rounded_integers(code: str) -> None:
    """A rounded literal would silently differ from the exact integer in a variable."""
    for match in _LONG_INTEGER.finditer(code):
        if int(match[0].replace("_", "")) < 2**53:
            continue
        # An @ is valid in a string, a comment or a pattern, and nowhere else.
        if _syntax_error(f"({code[: match.start()]}@{code[match.end() :]}\n)"):
            raise ExpressionError(f"JavaScript would round {match[0]}; write {match[0]}n")
