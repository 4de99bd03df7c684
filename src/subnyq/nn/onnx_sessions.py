"""ONNX Runtime sessions for the shipped graphs, which hold no weights of their own."""

import json
import os
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from subnyq._runtime.threads import get_thread_count
from subnyq._validation import Array
from subnyq.weights import FOLDER

GRAPH_DIRECTORY = FOLDER / "graphs"
_TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"
# Each session has a thread pool of its own, and a tile has too little work for more threads.
_MAX_THREAD_COUNT = 8


@cache
def import_runtime() -> ModuleType:
    """Import ONNX Runtime without its telemetry.

    By default its official builds store a device identifier and upload events, starting at import.
    The environment variable is read only then, so it is removed again.
    """
    is_set = _TELEMETRY_VARIABLE in os.environ
    os.environ.setdefault(_TELEMETRY_VARIABLE, "1")
    try:
        return import_module("onnxruntime")
    finally:
        if not is_set:
            os.environ.pop(_TELEMETRY_VARIABLE, None)


def has_graph(name: str) -> bool:
    return any(path.stem == name for path in GRAPH_DIRECTORY.iterdir())


class Session:
    """The graph `name` with `tensors` as its weights, callable on its inputs in order."""

    def __init__(self, name: str, tensors: Mapping[str, Array]) -> None:
        runtime = import_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = min(get_thread_count(), _MAX_THREAD_COUNT)
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        options.enable_cpu_mem_arena = False  # an arena would keep each session's peak memory
        options.add_session_config_entry("session.force_spinning_stop", "1")
        buffers = [np.ascontiguousarray(tensor, np.float32) for tensor in tensors.values()]
        options.add_external_initializers_from_files_in_memory(
            list(tensors), buffers, [buffer.nbytes for buffer in buffers]
        )
        graph = (GRAPH_DIRECTORY / f"{name}.onnx").read_bytes()
        mismatch = ValueError(f"the weights do not fit the layers of {name.partition('_')[0]}")
        try:
            self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except runtime.capi.onnxruntime_pybind11_state.Fail as error:
            raise mismatch from error
        self._input_names = [argument.name for argument in self._session.get_inputs()]
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.metadata = {key: json.loads(text) for key, text in metadata.items()}
        if any(list(tensors[key].shape) != shape for key, shape in self.metadata["shapes"].items()):
            raise mismatch

    def __call__(self, *inputs: Array) -> list[Any]:
        return self._session.run(None, dict(zip(self._input_names, inputs, strict=True)))
