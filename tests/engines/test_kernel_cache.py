"""Invalidation and consistency of the kernels' disk cache."""

import os
import subprocess
import sys
from types import ModuleType

import pytest

from distfs.engines.kernels.cache import VerifiedCacheFile

KERNEL_SOURCE = """
from distfs.engines.kernels.jit import kernel
from example.helper import add_offset

@kernel
def apply_offset(x):
    return add_offset(x)
"""
HELPER_SOURCE = """
from distfs.engines.kernels.jit import inline
from example.constants import OFFSET

@inline
def add_offset(x):
    return x + OFFSET
"""
# One process simulates a first run, a second run, and a run after an upgrade.
SCRIPT = """
import sys
from pathlib import Path
from distfs.engines.kernels import cache

for offset in (1, 1, 20):
    Path("example/constants.py").write_text(f"OFFSET = {offset}")
    from example.kernel import apply_offset
    print(apply_offset(0), "loaded" if apply_offset.stats.cache_hits else "compiled")
    for name in ("example.kernel", "example.helper", "example.constants"):
        del sys.modules[name]
    cache.compute_source_digest.cache_clear()
    cache._read_source.cache_clear()
"""


def test_read_only_install_uses_the_user_cache_and_detects_transitive_changes(tmp_path):
    package_directory = tmp_path / "example"
    package_directory.mkdir()
    (package_directory / "kernel.py").write_text(KERNEL_SOURCE)
    (package_directory / "helper.py").write_text(HELPER_SOURCE)
    (package_directory / "__pycache__").touch()  # unlike file permissions, this also blocks root
    environment_overrides = {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "NUMBA_CACHE_DIR": "",
    }
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=os.environ | environment_overrides
    )
    assert output.decode().splitlines() == ["1 compiled", "1 loaded", "20 compiled"]


def test_data_file_overwritten_by_a_concurrent_process_is_a_cache_miss(tmp_path):
    cache_file = VerifiedCacheFile(str(tmp_path), "kernel", "digest")
    cache_file.save("integers", "code for integers")
    assert cache_file.load("integers") == "code for integers"
    index_bytes = (tmp_path / "kernel.nbi").read_bytes()
    cache_file.flush()
    cache_file.save("floats", "code for floats")
    (tmp_path / "kernel.nbi").write_bytes(index_bytes)
    assert cache_file.load("integers") is None


@pytest.mark.parametrize("removed_object", ["class", "module"])
def test_index_that_refers_to_a_removed_class_is_replaced(tmp_path, monkeypatch, removed_object):
    module = ModuleType("old_kernels")
    module.Parameters = type("Parameters", (), {"__module__": module.__name__})
    monkeypatch.setitem(sys.modules, module.__name__, module)
    VerifiedCacheFile(str(tmp_path), "kernel", "old digest").save(module.Parameters, "old code")
    if removed_object == "class":
        del module.Parameters
    else:
        monkeypatch.delitem(sys.modules, module.__name__)

    cache_file = VerifiedCacheFile(str(tmp_path), "kernel", "new digest")
    assert cache_file.load("integers") is None
    cache_file.save("integers", "new code")
    assert cache_file.load("integers") == "new code"
