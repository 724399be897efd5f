"""Rewriting a network so that it multiplies its tokens' vectors by its weights in 8 bits.

Each weight column and each token gets its own scale, by which its values are rounded to the
integers from -127 to 127. No scale is shared between tokens, so a text's row does not depend on
the other texts of its batch. All else, such as attention and normalisation, stays in float32.

A few columns of a transformer's vectors are far larger than the rest, which would then round to
nearly zero. So the large ones are divided before rounding, and their weights multiplied to make up
for it. This is the *smoothing* of SmoothQuant (Xiao and others, 2023).

This module needs the ``encoder`` extra, so it is imported only once a model is pinned.
"""

from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from daskmm.base.arrays import Array
from daskmm.encoder import onnx_format
from daskmm.encoder.runtime import open_session

# The outputs that `traced` adds have names that begin with this.
TRACE = "daskmm/trace/"

_LARGEST = 127
# The unsigned byte that stands for 0.
_ZERO = np.uint8(128)
# Keeps a column or a token of zeros from being divided by zero.
_LEAST_SCALE = np.float32(1e-30)
# The domain of the operators that ONNX Runtime adds to the standard ones.
_RUNTIME = "com.microsoft"
# From this version of the standard on, a reduction takes its axes as an input.
_AXES_AS_INPUT = 18


def quantized(path: Path, smoothing: Array, signed_weights: bool) -> bytes:
    """The content of an ONNX file for the network at ``path``, with its products in 8 bits.

    ``smoothing`` holds the divisors of the columns of each output that `traced` adds, end to end.
    Signed and unsigned weights give the same results, where `signed_sums_are_exact`.
    """
    model = onnx_format.read_model(path)
    graph, products = _Graph(model), _products(model)
    smoothed = _smoothed_inputs(products)
    divisors = dict(zip(smoothed, smoothing.reshape(len(smoothed), -1), strict=True))
    rounded: dict[str, _Rounded] = {}  # Attention multiplies one input by three matrices.
    for node in model.graph.node:
        if node.output[0] not in products:
            graph.nodes.append(node)
            continue
        source, tensor = products[node.output[0]]
        weights = onnx_format.float_matrix(tensor)
        if source in divisors:
            weights = weights * divisors[source][:, None]
        if source not in rounded:
            rounded[source] = _round_tokens(graph, source, len(weights), divisors.get(source))
        _multiply(graph, rounded[source], weights, signed_weights, node.output[0])
    return graph.serialized()


def traced(path: Path) -> bytes:
    """The network in float32, with further outputs: the vectors that `quantized` smooths."""
    model = onnx_format.read_model(path)
    for at, source in enumerate(_smoothed_inputs(_products(model))):
        model.graph.node.append(onnx_format.new_node("Identity", (source,), f"{TRACE}{at}", "", {}))
        model.graph.output.add(name=f"{TRACE}{at}")
    return bytes(model.SerializeToString())


def smoothing_for(traces: list[Array]) -> Array:
    """The numbers by which `quantized` divides each product's input columns before rounding.

    `traces` has those inputs for a sample text, as the outputs of `traced` give them. A column's
    excess is its peak over the median column's, and a column without any gets 1.
    The square root shares a large column's excess evenly between the tokens and the weights.
    """
    peaks = np.array([np.abs(trace).reshape(-1, trace.shape[-1]).max(axis=0) for trace in traces])
    usual = np.median(peaks, axis=1, keepdims=True)
    excess = np.divide(peaks, usual, out=np.ones_like(peaks), where=usual > 0)
    return np.asarray(np.sqrt(excess.clip(min=1))).ravel()


@cache
def signed_sums_are_exact() -> bool:
    """Whether this processor multiplies unsigned by signed bytes rightly, which is the fast way.

    An x86 processor without VNNI adds each two such products in 16 bits, where they saturate.
    It needs unsigned weights, with which it is hardly faster than in float32.
    """
    ones = np.ones((64, 64), np.float32)  # They round to the largest integers.
    model = onnx_format.Model(ir_version=7, opset_import=[{"version": 13}])
    model.graph.output.add(name="sums")
    graph = _Graph(model)
    tokens = _round_tokens(graph, graph.constant(ones), len(ones), None)
    _multiply(graph, tokens, ones, True, "sums")
    (sums,) = open_session(graph.serialized()).run(None, {})
    return np.allclose(sums, ones @ ones)


def _products(model: Any) -> dict[str, tuple[str, Any]]:
    """For each product by a matrix of weights, by its name: its input's name, and the matrix."""
    matrices = {
        tensor.name: tensor
        for tensor in filter(onnx_format.is_float_matrix, model.graph.initializer)
    }
    products = {
        node.output[0]: (node.input[0], matrices[node.input[1]])
        for node in model.graph.node
        if node.op_type == "MatMul" and node.input[1] in matrices
    }
    if not products:
        raise ValueError("Its network multiplies by no matrix of float32 weights.")
    return products


def _smoothed_inputs(products: dict[str, tuple[str, Any]]) -> list[str]:
    """The inputs of the commonest width. Smoothing the wide ones costs time, and gains little."""
    widths = {source: matrix.dims[0] for source, matrix in products.values()}
    commonest = mode(widths.values())
    return [source for source, width in widths.items() if width == commonest]


class _Graph:
    """A model's new list of nodes. The methods that add to it return the name of their result."""

    def __init__(self, model: Any) -> None:
        self.nodes: list[Any] = []
        self._model = model
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._names = (f"daskmm/{number}" for number in count())

    def constant(self, value: Any) -> str:
        name = next(self._names)
        self._model.graph.initializer.append(onnx_format.new_tensor(name, np.asarray(value)))
        return name

    def add(
        self, operator: str, *inputs: str, output: str = "", domain: str = "", **attributes: Any
    ) -> str:
        output = output or next(self._names)
        self.nodes.append(onnx_format.new_node(operator, inputs, output, domain, attributes))
        return output

    def reduce_last_axis(self, operator: str, source: str) -> str:
        if self._opsets[""] >= _AXES_AS_INPUT:
            return self.add(operator, source, self.constant([-1]))
        return self.add(operator, source, axes=[-1])

    def serialized(self) -> bytes:
        """The model with the new nodes, and without the float32 weights that they replace."""
        graph = self._model.graph
        unused = _inputs_of(graph.node) - _inputs_of(self.nodes)
        for at in reversed(range(len(graph.initializer))):
            if graph.initializer[at].name in unused:
                del graph.initializer[at]
        graph.ClearField("node")
        graph.node.extend(self.nodes)
        if _RUNTIME not in self._opsets:
            self._model.opset_import.add(domain=_RUNTIME, version=1)
        return bytes(self._model.SerializeToString())


@dataclass(frozen=True)
class _Rounded:
    """The names of tokens' vectors as bytes, (..., width), and of their scales, (..., 1)."""

    values: str
    scales: str


def _round_tokens(graph: _Graph, source: str, width: int, divisors: Array | None) -> _Rounded:
    if divisors is not None:
        source = graph.add("Mul", source, graph.constant(1 / divisors))
    # Two reductions are faster than one over a copy that holds the absolute values.
    highest = graph.reduce_last_axis("ReduceMax", source)
    lowest = graph.reduce_last_axis("ReduceMin", source)
    largest = graph.add("Max", highest, graph.add("Neg", lowest), graph.constant(_LEAST_SCALE))
    scales = graph.add("Div", largest, graph.constant(np.float32(_LARGEST)))
    # QuantizeLinear takes its scales along one axis, so the tokens of all texts are laid along it.
    tokens = graph.add("Reshape", source, graph.constant([-1, width]))
    listed = graph.add("Reshape", scales, graph.constant([-1]))
    zeros = graph.add("Expand", graph.constant(_ZERO), graph.add("Shape", listed))
    values = graph.add("QuantizeLinear", tokens, listed, zeros, axis=0, domain=_RUNTIME)
    return _Rounded(graph.add("Reshape", values, graph.add("Shape", source)), scales)


def _multiply(graph: _Graph, tokens: _Rounded, weights: Array, signed: bool, output: str) -> None:
    """Add the nodes that give ``tokens @ weights`` in float32, under the name ``output``."""
    scales = np.maximum(np.abs(weights).max(axis=0), _LEAST_SCALE) / np.float32(_LARGEST)
    integers = np.rint(weights / scales)
    zero = np.int8(0) if signed else _ZERO
    # The operator takes one scale for all tokens, so it gets 1, and their own scales follow.
    constants = (integers + zero).astype(zero.dtype), np.float32(1), scales, _ZERO, zero
    product = graph.add(
        "MatMulIntegerToFloat", tokens.values, *map(graph.constant, constants), domain=_RUNTIME
    )
    graph.add("Mul", product, tokens.scales, output=output)


def _inputs_of(nodes: Any) -> set[str]:
    return {name for node in nodes for name in node.input}
