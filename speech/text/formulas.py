"""Formulas as plain text with Unicode's signs, which the rules of each language then put into words."""

import unicodedata
from contextlib import suppress
from typing import Any

import regex

_SIGNS = {
    "times": "×", "cdot": "×", "div": "÷", "pm": "±", "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥",
    "ne": "≠", "neq": "≠", "approx": "≈", "infty": "∞", "sum": "∑", "int": "∫", "to": "→",
    "rightarrow": "→", "circ": "°", "degree": "°", "ldots": "…", "dots": "…", "cdots": "…",
    "sin": "sine", "cos": "cosine", "tan": "tangent", "ln": "natural log", "lim": "limit",
}  # fmt: skip
_LAYOUT = regex.compile(
    r"\\(?:begin|end)\{\w+\*?\}|\\(?:left|right|[bB]igg?[lr]?|q?quad|displaystyle|boxed|operatorname"
    r"|text\w*|math\w+)(?![a-zA-Z])|\\[,;:! \\]|&"
)
_GROUP = r"\s*(?:\{([^{}]*)\}|(\\[a-zA-Z]+|[^\s{}\\]))"
_FRACTION = regex.compile(rf"\\[dt]?frac{_GROUP}{_GROUP}")
_ROOT = regex.compile(rf"\\sqrt(?:\[(\w+)\])?{_GROUP}")
_SCRIPT = regex.compile(rf"([_^]){_GROUP}")
_COMMAND = regex.compile(r"\\([a-zA-Z]+)")
_RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")
_MAX_DEPTH, _MAX_ELEMENT_DEPTH = 8, 40

# Dollars hug their formula, and the closing one has no digit after it: "$5 to $10" is money.
_DELIMITED = regex.compile(
    r"(?<![\\$])\$\$([^$]{1,2000})\$\$"
    r"|(?<!\\)\\\(((?:(?!\\\().){1,500}?)\\\)|(?s:(?<!\\)\\\[((?:(?!\\\[).){1,2000}?)\\\])"
    r"|(?<![\\$\w])\$(?=[^\s$])([^$\n]{1,300})(?<=\S)\$(?![\w$])"
)
_IS_FORMULA = regex.compile(r"\\[a-zA-Z%]|[\^_=<>]|^(?:\p{L}|[\d.,]+|(?!.*\p{L}{3})[\w +*/().,'-]+)$")


def with_plain_formulas(text: str) -> str:
    """Without the marks of any LaTeX formula in it."""

    def plain(match: regex.Match[str]) -> str:
        formula = next(filter(None, match.groups()))
        is_escape = match[3] and not regex.search(r"\\[a-zA-Z]|[\^=]", formula)  # Markdown's \[1\]
        return match[0] if is_escape or not _IS_FORMULA.search(formula.strip()) else from_latex(formula)

    return _DELIMITED.sub(plain, text) if "$" in text or "\\" in text else text


def from_latex(formula: str) -> str:
    formula = regex.sub(r"(?<=\d\}? *)(?=[ghmLVW]\b)", " × ", formula)  # a variable, and no unit
    formula = regex.sub(r"(?<=\d)\{,\}", ",", _LAYOUT.sub(" ", formula))
    for _ in range(_MAX_DEPTH):  # from the inside out
        for pattern, rewrite in ((_SCRIPT, _script), (_ROOT, _root), (_FRACTION, _fraction)):
            formula = pattern.sub(rewrite, formula)
        formula = regex.sub(r"(?<=(?:^|\s|[=+(-]) *)(?<!frac(?:\{[^{}]*\})? *)\{([^{}]*)\}", r"\1", formula)
    formula = _COMMAND.sub(lambda command: f" {_sign(command[1])} ", formula)
    formula = regex.sub(r"[\\{}]", "", formula).replace("*", "×").replace("-", "−")
    formula = regex.sub(r"[=+×<>]|(?<=[\w)⁰-⁹²³¹] ?)−", r" \g<0> ", formula)
    return regex.sub(r" (?=[⁰¹²³⁴-⁹⁻°%])", "", " ".join(formula.split()))


def _arguments(match: regex.Match[str], skip: int = 0) -> list[str]:
    return [group.strip() for group in match.groups()[skip:] if group is not None]


def _fraction(match: regex.Match[str]) -> str:
    above, below = _arguments(match)
    is_common = above.isdecimal() and below.isdecimal() and len(below) < 4 and 0 < int(above[:4]) < int(below)
    return f" {above}/{below} " if is_common else f" {above} ∕ {below} "


def _root(match: regex.Match[str]) -> str:
    sign = {None: "√", "2": "√", "3": "∛"}.get(match[1], f"root {match[1]} of ")
    return f" {sign}{_arguments(match, 1)[0]} "


def _script(match: regex.Match[str]) -> str:
    (script,) = _arguments(match, 1)
    if match[1] == "_" or script in ("\\circ", "°"):
        return f" {script} "
    return f"{script.translate(_RAISED)} " if regex.fullmatch(r"[-−]?\d+", script) else f" ˄ {script} "


def _sign(command: str) -> str:
    with suppress(KeyError):
        name = command.removeprefix("var").replace("ambda", "amda")  # Unicode's spelling
        return unicodedata.lookup(f"GREEK {'CAPITAL' if name[:1].isupper() else 'SMALL'} LETTER {name}")
    return _SIGNS.get(command, command)


def latex_of(element: Any, depth: int = 0) -> str:
    """Of MathML or of Word's equations, as an XML element without namespaces."""
    if element.tag in ("annotation", "del") or element.tag.endswith("Pr"):
        return ""
    if depth > _MAX_ELEMENT_DEPTH or not len(element):
        return "".join(element.itertext())
    parts = [latex_of(child, depth + 1) for child in element if not child.tag.endswith("Pr")]
    match element.tag, parts:
        case "mfrac" | "f", [above, below]:
            return rf"\frac{{{above}}}{{{below}}}"
        case "msup" | "sSup", [base, power]:
            return f"{base}^{{{power}}}"
        case "msub" | "sSub", [base, index]:
            return f"{base}_{{{index}}}"
        case "msubsup" | "sSubSup", [base, index, power]:
            return f"{base}_{{{index}}}^{{{power}}}"
        case ("mroot", [base, degree]) | ("rad", [degree, base]):
            return rf"\sqrt[{degree.strip() or 2}]{{{base}}}"
        case "msqrt" | "rad", _:
            return rf"\sqrt{{{' '.join(parts)}}}"
        case "d" | "mfenced", _:
            return f"({', '.join(parts)})"
    return ("" if element.tag == "r" else " ").join(parts)
