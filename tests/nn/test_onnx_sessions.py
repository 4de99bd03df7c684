import os
import subprocess
import sys

SCRIPT = """
import os, sys
import numpy as np
import subnyq as sq

op = sq.LearnedBlock((16, 16, 3), 0.1)
sq.reconstruct(op(np.indices(op.shape).sum(0)), op, method="r2cs", noise=0)
op = sq.Spectral((16, 16), 0.3)
sq.reconstruct(op(np.indices(op.shape).sum(0)), op, method="hybrid", effort="fast", noise=0)
assert "onnxruntime" in sys.modules and "torch" not in sys.modules
assert "ORT_DISABLE_TELEMETRY" not in os.environ
"""


def test_networks_run_without_torch_or_telemetry(tmp_path):
    """With telemetry, ONNX Runtime writes a device identifier to the user's cache directory."""
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    environment.pop("ORT_DISABLE_TELEMETRY", None)
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))
