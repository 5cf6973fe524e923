import pytest

from symid.data.options import ReadOptions
from symid.errors import InputError


def test_spacing_text():
    assert ReadOptions.of(spacing="x=-1:2, time=2e-2").spacing == {"x": (-1, 2), "t": 0.02}


@pytest.mark.parametrize(
    "text", ["x", "x=0", "x=-1", "x=0,1", "x=1:1", "x=1:2:3", "x=nan", "x=2*3", "x=1,x=2", 0.1]
)
def test_bad_spacing(text):
    with pytest.raises(InputError, match="spacing"):
        ReadOptions.of(spacing=text)
