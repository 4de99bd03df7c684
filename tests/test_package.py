import subprocess
import sys

import pytest

import subnyq as sq


@pytest.mark.parametrize("name", sq.__all__)
def test_every_public_name_resolves(name):
    assert callable(getattr(sq, name))


def test_import_loads_neither_numba_nor_torch():
    code = "import sys, subnyq; subnyq.methods(); print({'numba', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_priors_import_neither_torch_nor_networks():
    code = """
import importlib, pkgutil, sys, subnyq.priors as priors
for module in pkgutil.iter_modules(priors.__path__, "subnyq.priors."):
    importlib.import_module(module.name)
print({"torch", "subnyq.nn"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
