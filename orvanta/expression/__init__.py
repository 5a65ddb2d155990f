"""Expressions in JavaScript and JUEL: compiled at deploy time, evaluated in a sandbox."""

from orvanta.expression.compiler import compile_expression, compile_template
from orvanta.expression.contract import Expression, ExpressionEngine, ExpressionError
from orvanta.expression.javascript import JavaScript
from orvanta.expression.template import is_template

__all__ = [
    "Expression",
    "ExpressionEngine",
    "ExpressionError",
    "JavaScript",
    "compile_expression",
    "compile_template",
    "is_template",
]
