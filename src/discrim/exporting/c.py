"""A graph as one C99 header, with no allocation and no include but math.h."""

import math
import re

import numpy as np

from discrim.errors import DataError, Keyword
from discrim.exporting.loops import Loops, Syntax, indented, number_rows
from discrim.exporting.lowering import ModelGraph
from discrim.exporting.rewriting import expand_softmax, rewritten, simplified, split_centers

_MATH = {"abs": "fabs"} | {name: name for name in ("sqrt", "exp", "expm1", "log", "log1p")}

_OPENING = """\
/*
{description}
 *
 * int {prefix}_predict(const {real} *x, {real} *probabilities)
 *
 * x holds a row's features, in the order of {prefix}_feature_name. NAN is a missing value.
 * The result is the position of the row's class, for {prefix}_class_name, or a negative code
 * below. Unless it is a null pointer, probabilities receives a posterior for each class: NAN if
 * the row gets no answer, or if the model has no probabilities.
 *
 * The function keeps no state, and has about {stack:,} bytes of arrays on the stack. Do not compile
 * it with -ffast-math, which removes the checks for missing values.
 */
#ifndef {PREFIX}_MODEL_H
#define {PREFIX}_MODEL_H

#include <math.h>

#define {PREFIX}_N_FEATURES {n_features}
#define {PREFIX}_N_CLASSES {n_classes}
#define {PREFIX}_REJECTED (-1)  /* The row is not typical of any class. */
#define {PREFIX}_NO_ANSWER (-2) /* A value that the model needs is missing or infinite. */
"""

_NAMES = """\
static inline const char *{prefix}_{kind}_name(int position)
{{
    static const char *const names[] = {{
{names}
    }};
    return position >= 0 && position < {count} ? names[position] : "";
}}
"""

_LEVELS = """\
/* What x[feature] must hold for a categorical feature with this text. "" is an empty cell. */
static inline {real} {prefix}_level(int feature, const char *text)
{{
    /* Each feature's last entry, which has no text, stands for all other texts. */
    static const struct {{ int feature; const char *text; int code; }} levels[] = {{
{levels}
    }};
    const char *end;
    while (*text == ' ' || (*text >= '\\t' && *text <= '\\r')) text++;
    for (end = text; *end; end++) {{}}
    while (end > text && (end[-1] == ' ' || (end[-1] >= '\\t' && end[-1] <= '\\r'))) end--;
    for (unsigned i = 0; i < sizeof levels / sizeof levels[0]; i++) {{
        const char *given = text, *known = levels[i].text;
        if (levels[i].feature != feature) continue;
        while (known && given < end && *given == *known) given++, known++;
        if (!known || (given == end && !*known)) return ({real})levels[i].code;
    }}
    return {nan};
}}

static inline int {prefix}_is_code({real} value, {real} greatest)
{{
    return value >= 0 && value <= greatest && ({real})(int)value == value;
}}
"""

_HELPERS = """\
static inline {real} {prefix}_square({real} a) {{ return a * a; }}
static inline {real} {prefix}_max({real} a, {real} b) {{ return b > a ? b : a; }}
"""


def print_c(graph: ModelGraph, prefix: str = "discrim", dtype: str = "float64") -> str:
    """The header. Every name that it defines begins with the prefix."""
    prefix = _checked_prefix(prefix)
    outputs = {name: node for name, node in graph.outputs.items() if name != "scores"}
    rewrites = [expand_softmax]
    if dtype == "float32":
        graph.check_float32()
        rewrites.append(split_centers)
    real, itemsize = ("float", 4) if dtype == "float32" else ("double", 8)
    syntax = _syntax(prefix, real)
    loops = Loops(simplified(rewritten(outputs, *rewrites)), syntax)

    words = {"prefix": prefix, "PREFIX": prefix.upper(), "real": real}
    opening = _OPENING.format(
        description="\n".join(f" * {line}" for line in graph.description),
        stack=itemsize * sum(loops.arrays.values()),
        n_features=graph.inputs.n_features,
        n_classes=len(graph.classes),
        **words,
    )
    sections = [opening]
    for kind, names in (("feature", graph.inputs.names), ("class", graph.classes)):
        listed = "\n".join(f"        {_string(str(name))}," for name in names)
        sections.append(_NAMES.format(kind=kind, names=listed, count=len(names), **words))
    if graph.level_codes:
        sections.append(_LEVELS.format(levels=_levels(graph), nan=syntax.literal(np.nan), **words))
    sections += [*_tables(loops, real), _HELPERS.format(**words), _predict(graph, loops, words)]
    return "\n".join([*sections, "#endif\n"])


def _checked_prefix(prefix: str) -> str:
    if not (isinstance(prefix, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix)):
        raise DataError(
            Keyword("prefix"),
            f" must be a letter and then letters, digits or underscores; got {prefix!r}.",
        )
    return prefix.rstrip("_")


def _syntax(prefix: str, real: str) -> Syntax:
    suffix = "f" if real == "float" else ""

    def literal(value: float) -> str:
        if not math.isfinite(value):
            name = "NAN" if math.isnan(value) else "INFINITY"
            return "-" * bool(value < 0) + (name if suffix else f"(double){name}")
        return f"{np.float32(value)!s}f" if suffix else repr(float(value))

    functions = {operation: name + suffix for operation, name in _MATH.items()}
    functions |= {"square": f"{prefix}_square", "max": f"{prefix}_max"}
    functions |= {"isnan": "isnan", "isfinite": "isfinite"}
    # On 8-bit boards, an int cannot index a large table.
    return Syntax("long", "==", functions, literal, f"({real}){{}}", f"{prefix}_")


def _tables(loops: Loops, real: str) -> list[str]:
    sections = []
    for name, values in loops.tables.items():
        kind, literal = ("int", str) if values.dtype.kind == "i" else (real, loops.syntax.literal)
        rows = number_rows(map(literal, values.tolist()))
        sections.append("\n".join([f"static const {kind} {name}[] = {{", *rows, "};\n"]))
    return sections


def _levels(graph: ModelGraph) -> str:
    lines = []
    for column, (known, default) in graph.level_codes.items():
        lines += [f"{{{column}, {_string(text)}, {code}}}," for text, code in known.items()]
        lines.append(f"{{{column}, 0, {default}}},")
    return "\n".join(indented(indented(lines)))


def _predict(graph: ModelGraph, loops: Loops, words: dict[str, str]) -> str:
    prefix, macro, real = words["prefix"], words["PREFIX"], words["real"]
    body = [f"{real} {name}[{size}];" for name, size in loops.arrays.items()]
    body += ["", *loops.statements, "", "int answered = out_index[0] >= 0;"]
    for column in graph.level_codes:
        greatest = len((graph.inputs.levels or ())[column] or ())
        body.append(f"answered = answered && {prefix}_is_code(x[{column}], {greatest});")
    posterior = loops.syntax.literal(np.nan)
    if "probabilities" in graph.outputs:
        posterior = f"answered ? out_probabilities[k] : {posterior}"
    body += [
        f"for (int k = 0; probabilities && k < {macro}_N_CLASSES; k++) {{",
        f"    probabilities[k] = {posterior};",
        "}",
        f"if (!answered) return {macro}_NO_ANSWER;",
    ]
    if "rejected" in graph.outputs:
        body.append(f"if (out_rejected[0] > 0) return {macro}_REJECTED;")
    head = f"static inline int {prefix}_predict(const {real} *x, {real} *probabilities)"
    return "\n".join([head, "{", *indented([*body, "return (int)out_index[0];"]), "}\n"])


def _string(text: str) -> str:
    """A string literal in UTF-8. A question mark is escaped since it may begin a trigraph."""

    def escaped(character: str) -> str:
        if character in '"\\?':
            return "\\" + character
        if character.isprintable():
            return character
        return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogatepass"))

    return '"' + "".join(map(escaped, text)) + '"'
