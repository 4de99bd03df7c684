"""What all readers and writers share: errors that name the file, and atomic output."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

type PathLike = str | os.PathLike[str]

_temporary_paths: set[Path] = set()


class FileError(ValueError):
    """A file cannot be read or written as asked. The message starts with its name."""


class MissingFileError(FileError, FileNotFoundError):
    """There is no such file."""


class ExistingFileError(FileError, FileExistsError):
    """The output exists, and overwriting was not requested."""


@contextmanager
def wrap_read_errors(path: PathLike, kind: str) -> Iterator[Path]:
    """Convert any error raised while `path` is read as a `kind` to a `FileError`.

    Decoders raise almost any exception for corrupt bytes, so all are caught.
    """
    file = Path(path)
    if not file.exists():
        raise MissingFileError(f"{file}: no such file")
    if file.is_dir():
        raise FileError(f"{file}: is a directory, not a file")
    if not file.is_file():
        raise FileError(f"{file}: is not an ordinary file; save the data in one")
    if file.stat().st_size == 0:
        raise FileError(f"{file}: the file is empty")
    try:
        yield file
    except FileError, MemoryError, ModuleNotFoundError:
        raise
    except PermissionError as error:
        raise FileError(f"{file}: {error.strerror}") from error
    except ValueError as error:
        raise FileError(f"{file}: {error}") from error
    except Exception as error:
        raise FileError(f"{file}: truncated, corrupt or not {kind} ({error})") from error


def check_writable(path: PathLike, *, overwrite: bool = False) -> None:
    """Raise FileError if `path` cannot be written; call it before long work."""
    file = Path(path)
    if file.is_dir():
        raise FileError(f"{file}: is a directory, not a file")
    if os.path.lexists(file) and not overwrite:
        raise _make_exists_error(file)
    if file.exists() and not file.is_file():
        raise FileError(f"{file}: is not an ordinary file")
    check_output_directory(file.parent)


def check_output_directory(path: Path) -> None:
    """Raise FileError if the directory `path` can be neither written in nor created."""
    directory = next(parent for parent in (path, *path.parents) if parent.exists())
    if not directory.is_dir():
        raise FileError(f"{directory}: is a file, not a directory")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise FileError(f"{directory}: no permission to write in this directory")


@contextmanager
def open_atomic(path: PathLike, *, overwrite: bool = False) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` only once the block has ended without an error.

    Missing directories are created. An existing file stays as it is unless `overwrite` is set.
    """
    check_writable(path, overwrite=overwrite)
    file = Path(path).resolve()
    with reserve_temporary_path(file.parent) as temporary_path:
        with temporary_path.open("x+b") as stream:
            if overwrite and file.exists():
                temporary_path.chmod(file.stat().st_mode & 0o777)  # a private file stays private
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if overwrite:
            temporary_path.replace(file)
        else:
            _link_exclusively(temporary_path, file)


@contextmanager
def reserve_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield a hidden path for unfinished output, and remove what is still there at the end."""
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = directory / f".subnyq-{os.urandom(6).hex()}.part"
    _temporary_paths.add(temporary_path)
    try:
        yield temporary_path
    finally:
        _remove_path(temporary_path)


def remove_temporary_paths() -> None:
    """Remove all unfinished output, in a process that is about to exit without unwinding."""
    for temporary_path in _temporary_paths.copy():
        _remove_path(temporary_path)


def _remove_path(temporary_path: Path) -> None:
    if temporary_path.is_dir():
        shutil.rmtree(temporary_path, ignore_errors=True)
    else:
        temporary_path.unlink(missing_ok=True)
    _temporary_paths.discard(temporary_path)


def list_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """List the visible files in `directory` that have one of `suffixes`, 2.png before 10.png."""

    def get_natural_key(file: Path) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d+)", file.name.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], file.name

    visible = (file for file in directory.iterdir() if not file.name.startswith("."))
    matching = (file for file in visible if file.suffix.lower() in suffixes and not file.is_dir())
    return sorted(matching, key=get_natural_key)


def write_atomic(path: PathLike, content: bytes, *, overwrite: bool = False) -> None:
    """Write `content` through `open_atomic`."""
    with open_atomic(path, overwrite=overwrite) as stream:
        stream.write(content)


def _link_exclusively(temporary_path: Path, file: Path) -> None:
    """A link, unlike a rename, fails if another process has taken the name meanwhile."""
    try:
        file.hardlink_to(temporary_path)
    except OSError:  # also where there are no links, as on memory cards and some network drives
        if os.path.lexists(file):
            raise _make_exists_error(file) from None
        temporary_path.rename(file)


def _make_exists_error(file: Path) -> ExistingFileError:
    return ExistingFileError(
        f"{file}: already exists; to replace it give --force (in Python, overwrite=True)"
    )
