"""Runs ONNX models the way a small device needs."""

from pathlib import Path

import numpy as np
import onnxruntime

BATCH = 16  # bounds the memory that a crowd takes


class Network:
    """It gives the named `outputs`, or all of them."""

    def __init__(self, model: Path | bytes, outputs: list[str] | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Tensors come from onnxruntime's arena: glibc reuses aligned blocks poorly, so its heap would creep.
        # The arena never shrinks, so the weights, which are copied about while loading, stay out of it.
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        options.enable_mem_pattern = False  # the batch size changes from frame to frame
        options.log_severity_level = 4  # errors are raised too, and reported once by the caller
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._inputs, self._outputs = [each.name for each in self._session.get_inputs()], outputs

    def __call__(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each output, with a row for each of `rows`."""
        if len(rows) <= BATCH:
            return self.run(rows)
        batches = [self.run(rows[start : start + BATCH]) for start in range(0, len(rows), BATCH)]
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def run(self, *inputs: np.ndarray) -> list[np.ndarray]:
        feed = {name: np.ascontiguousarray(each) for name, each in zip(self._inputs, inputs, strict=True)}
        outputs = self._session.run(self._outputs, feed)
        return [output.copy() for output in outputs]  # the originals would pin the arena
