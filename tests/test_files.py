"""Files are written whole, or not at all."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import gramfit as gf
from gramfit._output.files import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes and signals")
MODEL = "gf.Ridge().fit([[1], [2], [3], [4]], [3, 5, 8, 9])"


@pytest.fixture(params=["linked", "copied"])
def _either_system(request, monkeypatch):
    if request.param == "copied":  # this is how a kernel without O_TMPFILE reads that flag
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY, raising=False)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.usefixtures("_either_system")
def test_a_new_file_has_the_usual_mode_and_an_old_one_keeps_its_own(tmp_path):
    path, usual = tmp_path / "new", tmp_path / "usual"
    usual.touch()
    for text, mode in (("first", usual.stat().st_mode & 0o777), ("second", 0o640)):
        with replacing(path) as file:
            file.write(text.encode())
        assert (contents(tmp_path), path.stat().st_mode & 0o777) == (
            {"new": text, "usual": ""},
            mode,
        )
        path.chmod(0o640)


@pytest.mark.usefixtures("_either_system")
def test_errors_name_the_right_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent/out"), replacing(tmp_path / "absent/out"):
        pass
    with pytest.raises(FileNotFoundError, match="input"), replacing(tmp_path / "out"):
        (tmp_path / "input").read_text()
    assert contents(tmp_path) == {}


def test_a_read_only_file_is_not_replaced(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("before")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"read-only.*model\.json"):
        gf.Ridge().fit([[1], [2], [3], [4]], [3, 5, 8, 9]).save(path)
    assert contents(tmp_path) == {"model.json": "before"}


def test_nor_by_an_ordinary_user_who_may_write_to_the_folder():
    script = f"""
import os, gramfit as gf
model = {MODEL}
model.save("theirs")
if os.getuid() == 0:
    os.setuid(65534)
else:
    os.chmod("theirs", 0o464)
model.save("own")
os.chmod("own", 0o444)
for name in ("own", "theirs"):
    try:
        model.save(name, moments=False)
    except PermissionError as error:
        print(error.filename)
"""
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        os.chmod(folder, 0o777)
        done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
        assert done.stdout.split() == [b"own", b"theirs"], done.stderr
        assert not any("omitted" in text for text in contents(Path(folder)).values())


@pytest.mark.parametrize("name", ["SIGKILL", "SIGHUP"])
@pytest.mark.parametrize("system", ["", "os.O_TMPFILE = os.O_DIRECTORY"])
def test_a_killed_save_leaves_no_draft(tmp_path, name, system):
    (tmp_path / "model.json").write_text("before")
    script = f"""
import os, signal, gramfit as gf
{system}
signal.signal(signal.SIGHUP, signal.SIG_DFL)
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.{name})
{MODEL}.save("model.json")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    assert done.returncode == -getattr(signal, name)
    assert contents(tmp_path) == {"model.json": "before"}
