"""Opens ONNX models the way a small device needs."""

from pathlib import Path

import onnxruntime


def open_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The batch size changes from frame to frame, so an arena would keep its largest size for ever.
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False
    options.log_severity_level = 4  # errors are raised too, and reported once by the caller
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
