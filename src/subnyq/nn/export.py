"""Export of the torch networks to the ONNX graphs in `weights/graphs`.

Run ``python -m subnyq.nn.export`` after changing a network's layers or a shipped file's sizes.
A graph refers to each weight by its key in the weights file, and holds no values.
"""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import onnx
import torch
from onnx.external_data_helper import set_external_data
from torch import Tensor, nn
from torch.export import Dim

from subnyq.nn.block_inference import get_graph_name
from subnyq.nn.block_torch import load_block_network, make_torch_functions
from subnyq.nn.hybrid_format import AUXILIARY_COUNT
from subnyq.nn.hybrid_layers import HybridModule
from subnyq.nn.onnx_sessions import GRAPH_DIRECTORY, import_runtime
from subnyq.weights import FOLDER, Weights, load_weights
from subnyq.weights.shipped import BLOCKS

_OPSET = 23
_CPU = torch.device("cpu")

type _Inputs = Sequence[tuple[Tensor, Sequence[int]]]


class _BoundFunction(nn.Module):
    def __init__(self, network: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self._function = network, function

    def forward(self, *inputs: Tensor) -> Any:
        return self._function(*inputs)


class _StatelessFunction(nn.Module):
    """Takes the network's weights as inputs, so that the exporter cannot fold or rename them."""

    def __init__(self, network: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self._bound = [_BoundFunction(network, function)]  # a list, so that it is no submodule

    def forward(self, inputs: list[Tensor], weights: dict[str, Tensor]) -> Any:
        state = {f"network.{key}": tensor for key, tensor in weights.items()}
        return torch.func.functional_call(self._bound[0], state, tuple(inputs))


def export_graph(
    name: str,
    network: nn.Module,
    function: Callable[..., Any],
    inputs: _Inputs,
    **metadata: Any,
) -> None:
    """Write `function`, which uses the weights of `network`, as the graph `name`.

    `inputs` has an example of each argument, with the axes whose size may vary.
    """
    weights = dict(network.state_dict())
    dynamic_axes = [dict.fromkeys(axes, Dim.DYNAMIC) for _, axes in inputs]
    program = torch.onnx.export(
        _StatelessFunction(network, function).eval(),
        (),
        kwargs={"inputs": [example for example, _ in inputs], "weights": weights},
        input_names=[*(f"input_{index}" for index in range(len(inputs))), *weights],
        dynamic_shapes={"inputs": dynamic_axes, "weights": dict.fromkeys(weights)},
        opset_version=_OPSET,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    used_names = {value_name for node in graph.node for value_name in node.input}
    del graph.input[len(inputs) :]
    for key in sorted(weights.keys() & used_names):
        initializer = onnx.numpy_helper.from_array(weights[key].numpy(), key)
        set_external_data(initializer, key)
        initializer.ClearField("raw_data")
        graph.initializer.append(initializer)
    # Annotations hold the paths of the exporting machine, and most of the file's size.
    graph.ClearField("value_info")
    for entry in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        entry.ClearField("metadata_props")
    metadata["shapes"] = {
        tensor.name: list(tensor.dims) for tensor in graph.initializer if tensor.name in weights
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    (GRAPH_DIRECTORY / f"{name}.onnx").write_bytes(model.SerializeToString())


def export_block_network(weights: Weights) -> None:
    network = load_block_network(weights, _CPU)
    sizes = make_torch_functions(network).sizes
    latent = y = torch.zeros(2, 5, 7, len(network.matrix))
    if unit := getattr(network, "recurrence", None):
        state = torch.zeros(*y.shape[:3], sizes.state_size)
        inputs: _Inputs = [(y, (0, 1, 2)), (state, (0, 1, 2))]
        export_graph(get_graph_name(weights, "advance"), network, unit.advance, inputs)
        latent = unit.advance(y, state)[0]
    inputs = [(latent[:1], (1, 2)), (torch.zeros(()), ())]
    export_graph(get_graph_name(weights, "decode"), network, network.decode, inputs, sizes=sizes)


def export_hybrid_networks() -> None:
    module = HybridModule().requires_grad_(False)
    image, inputs = torch.zeros(1, 40, 56, 1), torch.zeros(1, 40, 56, 1 + AUXILIARY_COUNT)
    error: _Inputs = [(torch.ones(1), ())]
    export_graph("hybrid_denoiser", module, module.denoiser.forward, [(image, (1, 2)), *error])
    state: list[Tensor] = []
    for stage in range(2):  # later stages differ from the second only in their weights
        function = partial(module.refiner.forward, stage)
        examples = [(inputs, (1, 2)), *error, *((level.contiguous(), (2, 3)) for level in state)]
        export_graph(f"hybrid_stage{stage}", module, function, examples)
        _, *state = function(*(example for example, _ in examples))


def export_graphs() -> None:
    import_runtime()  # before the exporter can import it with telemetry
    export_hybrid_networks()
    for path in sorted(FOLDER.glob("*.safetensors")):
        if (weights := load_weights(path)).model in BLOCKS:
            export_block_network(weights)


if __name__ == "__main__":
    export_graphs()
