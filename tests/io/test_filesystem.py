from pathlib import Path

import pytest

from subnyq.io.filesystem import list_files, open_atomic, write_atomic


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a.png"


def interrupt_writing(file):
    with open_atomic(file, overwrite=True) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(file):
    file.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        interrupt_writing(file)
    assert [path.read_bytes() for path in file.parent.iterdir()] == [b"old"]


def test_a_file_that_appears_meanwhile_is_not_replaced(file):
    with pytest.raises(FileExistsError), open_atomic(file):
        file.write_bytes(b"theirs")
    assert [path.read_bytes() for path in file.parent.iterdir()] == [b"theirs"]


def test_a_private_file_stays_private(file):
    file.touch(0o600)
    write_atomic(file, b"new", overwrite=True)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_drive_without_links(file, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", raise_permission_error)
    write_atomic(file, b"new")
    assert [path.read_bytes() for path in file.parent.iterdir()] == [b"new"]


def test_directories_are_listed_in_natural_order_without_hidden_files(tmp_path):
    for name in ("p10.png", "p2.PNG", "._p2.png", "Thumbs.db", "p1.png"):
        (tmp_path / name).touch()
    assert [path.name for path in list_files(tmp_path, [".png"])] == ["p1.png", "p2.PNG", "p10.png"]
