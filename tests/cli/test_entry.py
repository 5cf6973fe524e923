import io
import os
import shutil
import subprocess
import sys

import pytest

from symid.cli.console import Console
from symid.cli.delivery import shell_command

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX names, links and pipes")


@pytest.fixture
def fit_raises(monkeypatch):
    def install(error):
        def fail(*args, **options):
            raise error

        monkeypatch.setattr("symid.cli.commands.discover.discover", fail)

    return install


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "symid", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "symid discover" in done.stdout and "symid.cli" in imported
    assert not imported & {"numpy", "sympy", "matplotlib", "xarray"}


@pytest.mark.parametrize("command", [[], ["demo"], ["info"], ["discover"], ["validate"], ["simulate"]])
def test_each_command_has_help(cli, command):
    outcome = cli(*command, "--help")
    assert outcome.status == 0 and outcome.out.startswith(" ".join(["usage: symid", *command]))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["absent.mat"], "absent.mat"),
        (["--frobnicate"], "--frobnicate"),
        (["--holdout", "2"], "between 0 and 1"),
        (["--holdout", "0.01"], "into 41 and 0"),
        (["--holdout", "0.2", "--no-validate"], "not allowed with"),
        (["--periodic", "y"], "the space axes are: x"),
        (["--template", "a*b"], "--template"),
        (["--ansatz", "u_t = f(u)", "--template", "g = a*u"], "the curves are: f"),
        (["--save", "absent/model.json"], "folder does not exist"),
        (["--report", "."], "it is a folder"),
        (["--save", "x" * 300], "Cannot write"),
        (["--save", ""], "name of a file"),
        (["--save", "same", "--report", "./same"], "its own file"),
    ],
)
def test_bad_input_is_refused_before_the_fit(cli, heat_file, fit_raises, tmp_path, flags, words):
    fit_raises(AssertionError("the fit was started"))
    outcome = cli("discover", heat_file, *flags)
    assert outcome.is_refusal(words), outcome.err
    assert not list(tmp_path.iterdir())


@posix_only
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_overwritten(cli, heat_file, model_of, link):
    shutil.copy(heat_file, "run.nc")
    link("run.nc", "alias.nc")
    model = model_of("u_xx")
    for arguments in (
        ["discover", "run.nc", "--save", "alias.nc"],
        ["validate", model, "run.nc", "--report", model],
        ["simulate", model, "run.nc", "--until", 1, "--out", "alias.nc"],
        ["discover", ".", "--save", "run.nc"],
    ):
        assert cli(*arguments).is_refusal("would overwrite the input")


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt(), 130), (MemoryError(), 1)])
def test_a_stopped_run_leaves_old_files_whole(cli, heat_file, fit_raises, tmp_path, error, status):
    fit_raises(error)
    (tmp_path / "model.json").write_text("old")
    outcome = cli("discover", heat_file, "--save", "model.json", "--report", "page.html", "--json")
    assert (outcome.status, outcome.out) == (status, "")
    assert "Traceback" not in outcome.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@posix_only
def test_a_closed_pipe_is_quiet_and_still_saves(cli, heat_file, tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        outcome = cli("discover", heat_file, "--ansatz", "u_t = D*u_xx", "--save", "model.json")
    assert (outcome.status, outcome.err) == (0, "")
    assert (tmp_path / "model.json").exists()


@posix_only
def test_control_characters_are_spelled_out(cli, heat, model_of):
    name = "red\x1b[31m\n\u202e.nc"
    heat().to_netcdf(name)
    model = model_of("0.1*u_xx", reason="bell\a\r\x9b")
    texts = [
        cli("validate", model, name).out,
        cli("info", f"absent{name}").err,
        cli("info", "x", "--\x1b").err,
    ]
    assert all(text.replace("\n", "").isprintable() and r"\x1b" in text for text in texts)
    assert r"red\x1b[31m\n\u202e.nc" in texts[0]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell")
def test_a_shell_reads_the_reproduced_command_back():
    words = ["discover", "it's $HOME.mat", "--ansatz", "u_t = f(u)\nv_t = a*v; 'é\\", ""]
    script = f"symid() {{ printf '%s\\0' \"$@\"; }}; {shell_command(words)}"
    echoed = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert os.fsdecode(echoed).split("\0")[:-1] == words


def test_json_has_no_nan():
    out = io.StringIO()
    Console(out, io.StringIO(), json_only=True).emit({"a": [float("nan"), float("inf"), 0.1]})
    assert "".join(out.getvalue().split()) == '{"a":[null,null,0.1]}'
