import matplotlib
import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def settings_stay_unchanged():
    pyplot.close("all")
    before = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before
