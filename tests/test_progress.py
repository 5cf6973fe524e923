import io
import threading
import warnings

import pytest

from symid import progress


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.has_clock = lambda: is_terminal, threading.Event()

    def write(self, text):
        if "Fitting: on cells" in text:
            self.has_clock.set()
        return super().write(text)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_outermost_and_the_present_stage_show_in_a_terminal_alone(is_terminal, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr("sys.stderr", stream := Stream(is_terminal))
    with progress.stage("Fitting"), progress.stage("in between"), progress.stage("on cells"):
        assert stream.has_clock.wait(30 if is_terminal else 0.05) == is_terminal
    assert bool(stream.getvalue()) == is_terminal


def test_an_entry_point_keeps_the_warnings_of_libraries_to_itself():
    with warnings.catch_warnings(record=True, action="always") as caught:
        with progress.entry_point("Fitting"):
            warnings.warn("inside", RuntimeWarning, stacklevel=1)
        warnings.warn("outside", RuntimeWarning, stacklevel=1)
    assert [str(warning.message) for warning in caught] == ["outside"]
