"""What skl2onnx needs of an estimator, so that it can convert a pipeline that ends in one."""

from typing import Any

import numpy as np
import skl2onnx
from onnx.helper import get_attribute_value
from onnx.numpy_helper import to_array
from skl2onnx.common import data_types

from discrim.errors import Unsupported
from discrim.exporting.lowering import lower_model, lower_short_linear
from discrim.exporting.onnx_graph import OnnxBuilder, label_table
from discrim.model.model import Model

#: Earlier operator sets lack the comparisons and reductions of float64 that the graph needs.
_LEAST_OPSET = 13


def register(kind: type) -> None:
    """Let skl2onnx pass its options for classifiers, such as zipmap, to this kind of estimator."""
    alias = f"Discrim{kind.__name__}"
    skl2onnx.update_registered_converter(kind, alias, set_shapes, convert, options="passthrough")


def set_shapes(operator: Any) -> None:
    """Declare the outputs: the labels, and a plain tensor of probabilities or scores."""
    model, (rows,) = _model_of(operator), operator.inputs
    n_rows = rows.get_first_dimension()
    label_type = {
        "i": data_types.Int64TensorType,
        "f": data_types.DoubleTensorType,
        "O": data_types.StringTensorType,
    }[label_table(lower_model(model).classes).dtype.kind]
    real_type = data_types.DoubleTensorType if _is_double(rows) else data_types.FloatTensorType
    operator.outputs[0].type = label_type([n_rows])
    operator.outputs[1].type = real_type([n_rows, len(model.classes)])


def convert(scope: Any, operator: Any, container: Any) -> None:
    """Add the estimator's graph to the container."""
    model, (rows,) = _model_of(operator), operator.inputs
    options = container.get_options(operator.raw_operator)
    if unknown := [name for name, value in options.items() if value and name != "zipmap"]:
        raise Unsupported(f"discrim's estimators do not take skl2onnx's option {unknown[0]!r}.")
    if container.target_opset < _LEAST_OPSET:
        raise Unsupported(f"discrim's estimators need a target_opset of at least {_LEAST_OPSET}.")

    short = None if _is_double(rows) else lower_short_linear(model)
    prefix = scope.get_unique_variable_name("discrim") + "_"
    builder = OnnxBuilder(np.float32 if short else np.float64, container.target_opset, prefix)
    graph = short or lower_model(model)
    label, values = builder.results(graph, builder.cast(rows.full_name, builder.dtype)).values()
    builder.add("Identity", label, output=operator.outputs[0].full_name)
    if (dtype := "float64" if _is_double(rows) else "float32") != builder.dtype:
        values = builder.cast(values, dtype)
    builder.add("Identity", values, output=operator.outputs[1].full_name)
    _copy(builder, container)


def _copy(builder: OnnxBuilder, container: Any) -> None:
    names = {}
    for tensor in builder.constants:
        # The container may answer with an equal constant that it already holds.
        values = to_array(tensor)
        added = container.add_initializer(
            tensor.name, tensor.data_type, values.shape, values.ravel()
        )
        names[tensor.name] = added if isinstance(added, str) else added.name
    for node in builder.nodes:
        attributes = {entry.name: get_attribute_value(entry) for entry in node.attribute}
        inputs = [names.get(name, name) for name in node.input]
        container.add_node(
            node.op_type,
            inputs,
            list(node.output),
            op_version=container.target_opset,
            name=node.name,
            **attributes,
        )


def _model_of(operator: Any) -> Model:
    estimator = operator.raw_operator
    model: Model = estimator.model_
    if len(operator.inputs) > 1 or model.inputs.levels:
        raise Unsupported(
            "skl2onnx can give this estimator only one tensor of numbers. Join or code the columns "
            "earlier in the pipeline, or write the ONNX file with discrim.export."
        )
    if len(model.classes) < len(estimator.classes_):
        raise Unsupported("This estimator has seen no rows of some of its classes yet.")
    return model


def _is_double(variable: Any) -> bool:
    return isinstance(variable.type, data_types.DoubleTensorType)
