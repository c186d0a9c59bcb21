import pytest

from train_bench.native import Runtime, build_runtime
from train_bench.pocl import pocl_variables


@pytest.fixture(params=["cpu", pytest.param("opencl:0", marks=pytest.mark.full)])
def native(request, predictor, tmp_path, pocl_cache):
    variables = None if request.param == "cpu" else pocl_variables(pocl_cache)
    return Runtime(predictor, tmp_path, request.param, variables)


@pytest.fixture(scope="session")
def predictor(pytestconfig):
    return build_runtime(pytestconfig.cache.mkdir("lib-plan"))
