"""A graph as one ES module, with no imports."""

import json
from typing import Any

from discrim.exporting.loops import Loops, Syntax, indented, number_rows
from discrim.exporting.lowering import ModelGraph
from discrim.exporting.rewriting import expand_softmax, rewritten, simplified

_MATH = ("abs", "sqrt", "exp", "expm1", "log", "log1p", "max")
_SYNTAX = Syntax(
    counter="let",
    equals="===",
    functions={name: f"Math.{name}" for name in _MATH}
    | {"square": "square", "isnan": "Number.isNaN", "isfinite": "Number.isFinite"},
    literal=lambda value: json.dumps(float(value)),
    to_real="{}",
)

_READING = """\
const square = (a) => a * a;

function readCell(value, j) {
    const isMissing = value === null || value === undefined || Number.isNaN(value);
    if (levels.has(j)) {
        const [codes, otherwise] = levels.get(j);
        return codes.get(isMissing ? "" : String(value).trim()) ?? otherwise;
    }
    if (isMissing) return NaN;
    if (["number", "boolean", "bigint"].includes(typeof value)) return Number(value);
    throw new TypeError(`The feature "${features[j]}" must be a number or null.`);
}

function readRow(row) {
    const isArray = Array.isArray(row) || ArrayBuffer.isView(row);
    if (isArray && row.length !== features.length) {
        throw new RangeError(`Expected ${features.length} features, but got ${row.length}.`);
    }
    for (let j = 0; j < features.length; j++) {
        if (!isArray && !Object.hasOwn(row, features[j])) {
            throw new TypeError(`The row lacks "${features[j]}". Give null for a missing value.`);
        }
        x[j] = readCell(row[isArray ? j : features[j]], j);
    }
}

/**
 * Classify one row: an array in the order of `features`, or an object with those names.
 *
 * The probabilities are in the order of `classes`, or null if the model has none. Both they and
 * the label are null if a value that the model needs is missing or infinite.
 */"""


def print_javascript(graph: ModelGraph) -> str:
    """The module. It exports `predict`, `features` and `classes`."""
    outputs = {name: node for name, node in graph.outputs.items() if name != "scores"}
    loops = Loops(simplified(rewritten(outputs, expand_softmax)), _SYNTAX)

    lines = [*(f"// {line}" for line in graph.description), ""]
    for name, values in (("features", graph.inputs.names), ("classes", graph.classes)):
        listed = indented(f"{_literal(value)}," for value in values)
        lines += [f"export const {name} = Object.freeze([", *listed, "]);", ""]
    lines += [*_levels(graph), ""]
    for name, table in loops.tables.items():
        kind = "Int32Array" if table.dtype.kind == "i" else "Float64Array"
        rows = number_rows(map(json.dumps, table.tolist()))
        lines += [f"const {name} = new {kind}([", *rows, "]);", ""]
    arrays = {"x": graph.inputs.n_features} | loops.arrays
    lines += [f"const {name} = new Float64Array({size});" for name, size in arrays.items()]
    body = ["readRow(row);", *loops.statements, *_result(graph)]
    return "\n".join(
        [*lines, "", _READING, "export function predict(row) {", *indented(body), "}\n"]
    )


def _levels(graph: ModelGraph) -> list[str]:
    entries = []
    for column, (known, default) in graph.level_codes.items():
        pairs = indented(f"[{_literal(text)}, {code}]," for text, code in known.items())
        entries += [f"[{column}, [new Map([", *pairs, f"]), {default}]],"]
    return [
        "// For each categorical feature: the codes of its levels, and that of any other text.",
        "const levels = new Map([",
        *indented(entries),
        "]);",
    ]


def _result(graph: ModelGraph) -> list[str]:
    fields = ["label: answered ? classes[out_index[0]] : null,"]
    if "probabilities" in graph.outputs:
        fields.append("probabilities: answered ? Array.from(out_probabilities) : null,")
    else:
        fields.append("probabilities: null,")
    if "rejected" in graph.outputs:
        fields.append("rejected: out_rejected[0] > 0,")
    return ["const answered = out_index[0] >= 0;", "return {", *indented(fields), "};"]


def _literal(value: Any) -> str:
    """A label or a name. No text can end a script element that the module is pasted into."""
    if isinstance(value, int) and abs(value) > 2**53:
        return f"{value}n"
    if not isinstance(value, str):
        return json.dumps(value)
    return json.dumps(value, ensure_ascii=not value.isprintable()).replace("<", "\\u003c")
