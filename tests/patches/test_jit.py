"""The kernel cache."""

import errno

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from subnyq.patches.jit import jit_kernel

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


def double_value(value):
    return 2 * value


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def count_cache_hits(value):
    kernel = jit_kernel(double_value)
    assert kernel(value) == 2 * value
    return kernel.stats.cache_hits.total()


def test_each_signature_has_its_own_file_and_there_is_no_shared_index(cache_directory):
    assert [count_cache_hits(value) for value in (1, 1.5, 1, 1.5)] == [0, 0, 1, 1]
    assert [file.suffix for file in cache_directory.rglob("*.nb?")] == [".nbc", ".nbc"]


def test_another_processor_has_its_own_file(cache_directory, monkeypatch):
    count_cache_hits(1)
    codegen = type(jit_kernel(double_value).targetctx.codegen())
    monkeypatch.setattr(codegen, "magic_tuple", lambda self: ("triple", "other", "features"))
    assert count_cache_hits(1) == 0
    assert len(list(cache_directory.rglob("*.nbc"))) == 2


@pytest.mark.parametrize("length", [0, 100])
def test_a_corrupt_entry_is_replaced(cache_directory, length):
    count_cache_hits(1)
    [file] = cache_directory.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:length])
    assert [count_cache_hits(1), count_cache_hits(1)] == [0, 1]


def test_a_full_disk_only_disables_the_cache(monkeypatch, caplog):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", raise_disk_full)
    caplog.set_level("INFO", "subnyq")
    assert count_cache_hits(1) == 0
    assert "kernel cache" in caplog.text
