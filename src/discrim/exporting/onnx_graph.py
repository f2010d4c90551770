"""A graph as ONNX, with operators of the default domain only.

A node of one group is a tensor (n, width), and one of several groups is (groups, n, width), so that
broadcasting and batched products need no reshaping.
"""

import json
from typing import Any

import numpy as np

from discrim import __version__
from discrim.errors import require
from discrim.exporting.lowering import LevelCodes, ModelGraph
from discrim.exporting.rewriting import (
    distances_by_product,
    expand_log1p_and_expm1,
    in_order,
    rewritten,
    simplified,
    split_centers,
)
from discrim.graph import Node
from discrim.util.arrays import Array

onnx = require("onnx", "export")

#: The operator sets for numeric models, and for those that compare text.
_OPSET, _TEXT_OPSET = 15, 20
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "greater": "Greater",
    "equal": "Equal",
    "isnan": "IsNaN",
    "where": "Where",
}
#: Text with white space around it, which no standard operator removes.
_PADDED = r"(?s)[\s\pZ].*|.*[\s\pZ]"


class OnnxBuilder:
    """Collects operators and constants. All the names that it makes begin with `prefix`."""

    def __init__(self, dtype: Any, opset: int, prefix: str) -> None:
        self.dtype, self.opset, self.prefix = np.dtype(dtype), opset, prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Add an operator, and give the name of its result."""
        name = f"{self.prefix}{operator}_{len(self.nodes)}"
        self.nodes.append(
            onnx.helper.make_node(operator, inputs, [output or name], name, **attributes)
        )
        return output or name

    def constant(self, values: Any, dtype: Any = None) -> str:
        """Add a constant, by default of the type that is computed in."""
        name = f"{self.prefix}constant_{len(self.constants)}"
        array = np.asarray(values, self.dtype if dtype is None else dtype)
        self.constants.append(onnx.numpy_helper.from_array(array, name))
        return name

    def cast(self, tensor: str, dtype: Any) -> str:
        """Convert a tensor."""
        return self.add("Cast", tensor, to=_element_type(dtype))

    def level_codes(self, texts: str, codes: LevelCodes) -> str:
        """The codes of a column of text. A cell with space around it is NaN, and gets no answer."""
        matches = self.add("Equal", texts, self.constant([list(codes.known)], object))
        shifts = self.constant([[code - codes.default] for code in codes.known.values()])
        shifted = self.add("MatMul", self.cast(matches, self.dtype), shifts)
        found = self.add("Add", shifted, self.constant(codes.default))
        padded = self.add("RegexFullMatch", texts, pattern=_PADDED)
        return self.add("Where", padded, self.constant(np.nan), found)

    def results(self, graph: ModelGraph, rows: str) -> dict[str, str]:
        """Add the graph, for a tensor of rows. Gives the tensor of each result, "label" first."""
        rewrites = [expand_log1p_and_expm1]
        if self.dtype == np.float32:
            graph.check_float32()
            rewrites.append(split_centers)
        else:
            rewrites.append(distances_by_product)
        outputs = dict(simplified(rewritten(graph.outputs, *rewrites)))
        # The index is `where(answered, argmax, -1)`, and is kept in integers here.
        answered, best, _ = outputs.pop("index").arguments
        (scores,) = best.arguments
        tensors: dict[Node, str] = {}
        for node in in_order([answered, scores, *outputs.values()]):
            arguments = [tensors[argument] for argument in node.arguments]
            tensors[node] = rows if node.operation == "input" else self._operation(node, arguments)
        results = {name: tensors[node] for name, node in outputs.items()}
        if "rejected" in results:
            results["rejected"] = self._flattened(self.cast(results["rejected"], bool))
        return {"label": self._label(graph, tensors[answered], tensors[scores])} | results

    def _label(self, graph: ModelGraph, answered: str, scores: str) -> str:
        best, labels = self.add("ArgMax", scores, axis=1), label_table(graph.classes)
        # ONNX Runtime is several times slower at Where than at this arithmetic.
        one, mask = self.constant(1, np.int64), self.cast(answered, np.int64)
        index = self._flattened(
            self.add("Sub", self.add("Mul", self.add("Add", best, one), mask), one)
        )
        if labels.dtype.kind == "i" and graph.classes == list(range(len(graph.classes))):
            return index
        return self.add("Gather", self.constant(labels, labels.dtype), index)

    def _flattened(self, column: str) -> str:
        return self.add("Reshape", column, self.constant([-1], np.int64))

    def _operation(self, node: Node, arguments: list[str]) -> str:
        is_grouped = node.shape[0] > 1
        match node.operation:
            case "constant":
                return self.constant(node.data[:, None] if is_grouped else node.data)
            case "square":
                return self.add("Mul", *arguments, *arguments)
            case "isfinite":
                return self.add("Less", self.add("Abs", *arguments), self.constant(np.inf))
            case "matmul":
                matrices = node.data if len(node.data) > 1 else node.data[0]
                return self.add("MatMul", *arguments, self.constant(matrices))
            case "take":
                positions = self.constant(node.data if is_grouped else node.data[0], np.int64)
                taken = self.add("Gather", *arguments, positions, axis=1)
                return self.add("Transpose", taken, perm=[1, 0, 2]) if is_grouped else taken
            case "concatenate":
                return self.add("Concat", *arguments, axis=1)
            case "sum" | "max":
                return self._reduction(node, arguments[0])
            case "softmax":
                return self.add("Softmax", *arguments, axis=1)
        return self.add(_OPERATORS[node.operation], *arguments)

    def _reduction(self, node: Node, tensor: str) -> str:
        operator, since = ("ReduceSum", 13) if node.operation == "sum" else ("ReduceMax", 18)
        axes, keepdims = ([2], 0) if node.width > 1 else ([1], 1)
        if self.opset >= since:
            result = self.add(operator, tensor, self.constant(axes, np.int64), keepdims=keepdims)
        else:
            result = self.add(operator, tensor, axes=axes, keepdims=keepdims)
        return self.add("Transpose", result, perm=[1, 0]) if node.width > 1 else result


def label_table(classes: list[Any]) -> Array:
    """The labels, and last the one of a row with no answer: "", NaN, or a number below them."""
    if all(isinstance(label, int) and abs(label) < 2**63 for label in classes):
        return np.array([*classes, min(0, *classes) - 1], np.int64)
    if any(isinstance(label, float) for label in classes):
        return np.array([*classes, np.nan], np.float64)
    return np.array([*map(str, classes), ""], object)


def print_onnx(graph: ModelGraph, dtype: str, inner_dtype: str) -> bytes:
    """The model file. Its inputs and outputs are of `dtype`, and it computes in `inner_dtype`."""
    prefix = "discrim/"
    while any(name.startswith(prefix) for name in graph.inputs.names):
        prefix += "/"
    builder = OnnxBuilder(inner_dtype, _TEXT_OPSET if graph.level_codes else _OPSET, prefix)
    inputs, rows = _inputs(graph, builder, dtype)

    outputs = []
    types = {"label": label_table(graph.classes).dtype, "rejected": np.dtype(bool)}
    for name, tensor in builder.results(graph, rows).items():
        if name in types:
            outputs.append(_tensor_info(name, types[name]))
        else:
            outputs.append(_tensor_info(name, dtype, len(graph.classes)))
            tensor = tensor if builder.dtype == dtype else builder.cast(tensor, dtype)
        builder.add("Identity", tensor, output=name)

    model = onnx.helper.make_model_gen_version(
        onnx.helper.make_graph(builder.nodes, "discrim", inputs, outputs, builder.constants),
        opset_imports=[onnx.helper.make_opsetid("", builder.opset)],
        producer_name="discrim",
        producer_version=__version__,
        doc_string="\n".join(graph.description),
    )
    names = {"features": graph.inputs.names, "classes": graph.classes}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in names.items()})
    return bytes(model.SerializeToString())


def _inputs(graph: ModelGraph, builder: OnnxBuilder, dtype: str) -> tuple[list[Any], str]:
    """The declarations of the inputs, and the tensor of rows that is made of them."""
    if not (level_codes := graph.level_codes):
        return [_tensor_info("X", dtype, graph.inputs.n_features)], builder.cast("X", builder.dtype)
    inputs, columns = [], []
    reserved = {"", "label", *graph.outputs} - {"index"}
    taken = reserved | set(graph.inputs.names)
    for j, name in enumerate(graph.inputs.names):
        if name in reserved:
            while name in taken:
                name += "_"
        inputs.append(_tensor_info(name, object if j in level_codes else dtype, 1))
        if j in level_codes:
            columns.append(builder.level_codes(name, level_codes[j]))
        else:
            columns.append(builder.cast(name, builder.dtype))
    return inputs, builder.add("Concat", *columns, axis=1)


def _tensor_info(name: str, dtype: Any, *widths: int) -> Any:
    return onnx.helper.make_tensor_value_info(name, _element_type(dtype), ["n", *widths])


def _element_type(dtype: Any) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
