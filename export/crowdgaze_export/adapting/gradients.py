"""Back-propagation through an embedding.onnx, so that users can tune it without torch."""

from collections.abc import Callable
from itertools import product

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import NodeProto, numpy_helper
from onnx.utils import Extractor

from crowdgaze.inference import Network

# A layer's output, and a function from the gradient of that to the gradients of its first inputs.
Pass = tuple[np.ndarray, Callable[[np.ndarray], tuple[np.ndarray, ...]]]


def _convolution(node: NodeProto, maps: np.ndarray, kernel: np.ndarray, bias: np.ndarray) -> Pass:
    stride, pad = (onnx.helper.get_node_attr_value(node, name)[0] for name in ("strides", "pads"))
    side, padded = kernel.shape[-1], np.pad(maps, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    windows = np.moveaxis(sliding_window_view(padded, (side, side), (1, 2))[:, ::stride, ::stride], 3, 5)
    matrix = np.moveaxis(kernel, 1, 3).reshape(len(kernel), -1)
    rows = windows.reshape(-1, matrix.shape[1])

    def back(gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        flat, (height, width) = gradient.reshape(len(rows), -1), gradient.shape[1:3]
        by_pixel, taps = np.zeros_like(padded), matrix.reshape(len(kernel), side, side, -1)
        for y, x in product(range(side), repeat=2):
            by_tap = (flat @ taps[:, y, x]).reshape(len(maps), height, width, -1)
            by_pixel[:, y::stride, x::stride][:, :height, :width] += by_tap
        by_weight = np.moveaxis((flat.T @ rows).reshape(len(kernel), side, side, -1), 3, 1)
        return by_pixel[:, pad:, pad:][:, : maps.shape[1], : maps.shape[2]], by_weight

    return (rows @ matrix.T + bias).reshape(*windows.shape[:3], -1), back


def _flatten(_: NodeProto, maps: np.ndarray) -> Pass:
    channels_first = np.moveaxis(maps, -1, 1)
    flat = channels_first.reshape(len(maps), -1)
    return flat, lambda gradient: (np.moveaxis(gradient.reshape(channels_first.shape), 1, -1),)


def _normalisation(node: NodeProto, rows: np.ndarray, *learned: np.ndarray) -> Pass:
    scale, bias, mean, variance = learned
    gain = scale / np.sqrt(variance + onnx.helper.get_node_attr_value(node, "epsilon"))
    return (rows - mean) * gain + bias, lambda gradient: (gradient * gain,)


# Maps are held channels last here, which makes a convolution's windows quick to gather.
_LAYERS: dict[str, Callable[..., Pass]] = {
    "Conv": _convolution,
    "Flatten": _flatten,
    "BatchNormalization": _normalisation,
    "Relu": lambda _, x: (np.maximum(x, 0), lambda gradient: (gradient * (x > 0),)),
    "Add": lambda _, x, y: (x + y, lambda gradient: (gradient, gradient)),
    "MatMul": lambda _, x, y: (x @ y, lambda gradient: (gradient @ y.T, x.T @ gradient)),
}


class TunableNetwork:
    """Change `weights` in place, then take it back as bytes. The first `frozen` convolutions stay."""

    def __init__(self, network: bytes, frozen: int = 0) -> None:
        self._model = onnx.shape_inference.infer_shapes(onnx.load_from_string(network))
        graph = self._model.graph
        first = [index for index, node in enumerate(graph.node) if node.op_type == "Conv"][frozen]
        self._output, self._input = graph.output[0].name, graph.node[first].input[0]
        last = [node.output[0] for node in graph.node].index(self._output)
        self._nodes = graph.node[first : last + 1]
        preparing = Extractor(self._model).extract_model([graph.input[0].name], [self._input])
        self._prepare = Network(preparing.SerializeToString())
        self._stored = {each.name: numpy_helper.to_array(each).copy() for each in graph.initializer}
        names = [node.input[1] for node in self._nodes if node.op_type in ("Conv", "MatMul")]
        self.weights = {name: self._stored[name] for name in names}

    def __call__(self, crops: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], dict[str, np.ndarray]]]:
        """The crops' embedding, and a function from its gradient to those of `weights`."""
        values = {**self._stored, self._input: np.moveaxis(self._prepare(crops)[0], 1, -1)}
        tape = []
        for node in self._nodes:
            values[node.output[0]], back = _LAYERS[node.op_type](node, *(values[name] for name in node.input))
            tape.append((node, back))

        def gradients(of_embedding: np.ndarray) -> dict[str, np.ndarray]:
            found = {self._output: of_embedding}
            for node, back in reversed(tape):
                for name, gradient in zip(node.input, back(found[node.output[0]]), strict=False):
                    found[name] = found[name] + gradient if name in found else gradient
            return {name: found[name] for name in self.weights}

        return values[self._output], gradients

    def to_bytes(self) -> bytes:
        for each in self._model.graph.initializer:
            each.CopyFrom(numpy_helper.from_array(self._stored[each.name], each.name))
        return self._model.SerializeToString()
