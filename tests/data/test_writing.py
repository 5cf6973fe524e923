import pytest

from symid.data.writing import atomic_path
from symid.errors import InputError


def test_success_replaces_the_file_and_keeps_its_mode(tmp_path):
    target = tmp_path / "model.json"
    target.write_text("old")
    target.chmod(0o600)
    mode = target.stat().st_mode
    with atomic_path(target) as temporary:
        temporary.write_text("new")
        assert (target.read_text(), temporary.suffix) == ("old", ".json")
    assert (target.read_text(), target.stat().st_mode, list(tmp_path.iterdir())) == ("new", mode, [target])


def test_failure_leaves_the_file_whole(tmp_path):
    target = tmp_path / "model.json"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as temporary:
        temporary.write_text("ne")
        raise KeyboardInterrupt
    assert (target.read_text(), list(tmp_path.iterdir())) == ("old", [target])


@pytest.mark.parametrize(("name", "message"), [("absent/model.json", "does not exist"), ("", "a folder")])
def test_unwritable_place(tmp_path, name, message):
    with pytest.raises(InputError, match=message), atomic_path(tmp_path / name):
        pass
