"""Turns a network into int8, in which the device runs it a third to a half faster."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnxruntime import quantization

Feed = dict[str, np.ndarray]


def quantized(
    model: onnx.ModelProto, feeds: Iterator[Feed], spared: Sequence[str], overrides: dict | None = None
) -> onnx.ModelProto:
    """`feeds` are typical inputs, and `spared` names the nodes that stay in floating point."""

    class Feeds(quantization.CalibrationDataReader):
        def get_next(self) -> Feed | None:
            return next(feeds, None)

    logging.disable(logging.WARNING)  # it advises a step that these plain graphs do not need
    try:
        with TemporaryDirectory() as folder:
            onnx.save(model, path := Path(folder, "network.onnx"))
            quantization.quantize_static(
                path,
                path,
                Feeds(),
                quantization.QuantFormat.QOperator,
                per_channel=True,
                reduce_range=True,  # with eight bits, x86 processors without VNNI overflow where Arm does not
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_exclude=spared,
                extra_options={"TensorQuantOverrides": overrides or {}},
            )
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def for_the_device(network: bytes, crops: np.ndarray) -> bytes:
    """A network that takes crops. Its first layer is quicker as it is, and its last need precision."""
    model = onnx.load_from_string(network)
    nodes, kinds = model.graph.node, [node.op_type for node in model.graph.node]
    spared = [node.name for node in (*nodes[: kinds.index("Conv") + 2], *nodes[kinds.index("MatMul") + 1 :])]
    feeds = ({model.graph.input[0].name: part} for part in np.array_split(crops, len(crops) // 64 + 1))
    return quantized(model, feeds, spared).SerializeToString()
