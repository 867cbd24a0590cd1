from runpy import run_path

from distfs.engines.registry import FAST_ENGINES
from tests.deploy.services import DEPLOY_DIRECTORY


def test_compile_script_covers_every_fast_engine_and_runs():
    script = run_path(str(DEPLOY_DIRECTORY / "compile_kernels.py"))
    for engine in FAST_ENGINES:
        assert any(type(model) in engine.models for model in script["MODELS"]), engine
    script["compile_engine_kernels"](script["MODELS"][0])  # the other models would add minutes of compilation
    for name in script["FILTERS"]:
        script["compile_filter_kernels"](name)
