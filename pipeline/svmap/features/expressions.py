"""Parse indices, which are arithmetic over band names, into a tree. They are never run as code."""

import ast
import re
from functools import lru_cache
from typing import Any

MAX_LENGTH = 500

NAMED = {
    "ndvi": "(nir - red) / (nir + red)",
    "ndwi": "(green - nir) / (green + nir)",
    "mndwi": "(green - swir1) / (green + swir1)",
    "ndbi": "(swir1 - nir) / (swir1 + nir)",
    "nbr": "(nir - swir2) / (nir + swir2)",
    "evi": "2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)",
    "savi": "1.5 * (nir - red) / (nir + red + 0.5)",
}
NEED_REFLECTANCE = ("evi", "savi")  # Their constants assume values from 0 to 1.

# The operations, under NumPy's names.
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
_FUNCTIONS = {"abs": 1, "sqrt": 1, "log": 1, "exp": 1, "min": 2, "max": 2}
_NUMPY_NAMES = {"min": "minimum", "max": "maximum"}

# A number, a band's name in lower case, or (operation, *operands).
Tree = float | str | tuple[Any, ...]


@lru_cache(maxsize=1024)
def parse(text: str) -> Tree:
    """Parse an expression, or raise ValueError with advice for the user."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"an expression may have up to {MAX_LENGTH} characters")
    python = re.sub(r"""('[^']*'|"[^"]*")|\^""", lambda match: match[1] or "**", text)
    python = " ".join(python.translate(str.maketrans("−–×÷", "--*/")).split())
    try:
        tree = _convert(ast.parse(python, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
        raise ValueError(
            f"'{text}' is not arithmetic. Use band names, numbers, + - * / ^, brackets and "
            f"{', '.join(_FUNCTIONS)}. Quote a band name that has spaces or starts with a digit"
        ) from None
    if not names_in(tree):
        raise ValueError(f"'{text}' uses no band")
    return tree


def names_in(tree: Tree) -> tuple[str, ...]:
    """List an expression's band names in order of first use."""
    if isinstance(tree, tuple):
        return tuple(dict.fromkeys(name for operand in tree[1:] for name in names_in(operand)))
    return (tree,) if isinstance(tree, str) else ()


def _convert(node: ast.expr, depth: int = 0) -> Tree:
    if depth > 100:
        raise ValueError
    match node:
        case ast.Name(id=name) | ast.Constant(value=str(name)):
            return name.casefold()
        case ast.Constant(value=int(number) | float(number)):
            return float(number)
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            operation, operands = _OPERATORS[type(operator)], [left, right]
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            operation, operands = _OPERATORS[type(sign)], [operand]
        case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]):
            if _FUNCTIONS.get(name.lower()) != len(operands):
                raise ValueError
            operation = _NUMPY_NAMES.get(name.lower(), name.lower())
        case _:
            raise ValueError
    return (operation, *(_convert(operand, depth + 1) for operand in operands))
