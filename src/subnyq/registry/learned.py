"""Entries of the methods that use trained networks."""

from subnyq.registry.entry import Method

_R2CS = "Niu, Robust Deep Compressive Sensing with Recurrent-Residual Structural Constraints"
_R2CS_TASK = "subnyq.training.r2cs:R2CSTask"
_SOLVERS = "subnyq.solvers.block_networks"


def _describe_block_network(
    name: str, description: str, citation: str = _R2CS, trainer: str = _R2CS_TASK
) -> dict[str, Method]:
    """Return the entry of a network that is trained jointly with its matrix."""
    target = f"{_SOLVERS}:{name.replace('-', '_')}"
    return {name: Method(description, citation, target, operator=name, trainers={name: trainer})}


LEARNED: dict[str, Method] = {
    "hybrid": Method(
        "adaptive and two small networks in one solver; the highest quality",
        "subnyq",
        "subnyq.hybrid.solver:solve",
        prior="subnyq.hybrid.prior:HybridPrior",
        trainers={
            "hybrid": "subnyq.training.hybrid.refiner_task:RefinerTask",
            "hybrid-denoiser": "subnyq.training.hybrid.denoiser_task:DenoiserTask",
        },
    ),
    **_describe_block_network(
        "r2cs", "R2CS-Net: a learned matrix, a recurrent unit and a residual decoder"
    ),
    **_describe_block_network("rcs", "R2CS-Net without the recurrent unit"),
    **_describe_block_network("random-rcs", "rcs with a fixed random matrix"),
    "rcs-gd": Method(
        "rcs after gradient descent on its latent, for steps=20 or 100 (needs torch)",
        _R2CS,
        f"{_SOLVERS}:rcs_gd",
        operator="rcs",
    ),
    **_describe_block_network("r2cs-lstm", "R2CS-Net with an LSTM as its recurrent unit"),
    **_describe_block_network(
        "csnet",
        "CSNet: a learned matrix on 32x32 blocks and five convolutions",
        "Shi, Jiang, Zhang and Zhao, IEEE ICME, 2017",
        "subnyq.training.csnet:CSNetTask",
    ),
}
