"""The files that a run reads: which they are, and their digests."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from subnyq.io.arrays import ArraySource
from subnyq.io.filesystem import FileError, PathLike, list_files
from subnyq.io.images import IMAGE_SUFFIXES


def list_read_files(source: PathLike | ArraySource) -> list[Path]:
    """Return the existing files behind `source`: BART's two, or a directory's patterns."""
    parsed = ArraySource.parse(source)
    if parsed.file.is_dir():
        return list_files(parsed.file, (*IMAGE_SUFFIXES, ".npz"))
    suffixes = (".cfl", ".hdr") if parsed.suffix == ".cfl" else ()
    files = dict.fromkeys([*map(parsed.file.with_suffix, suffixes), parsed.file])
    return [file for file in files if file.is_file()]


def compute_digest(source: PathLike | ArraySource) -> str:
    """Return a digest of what `source` selects, which does not depend on where the files are."""
    if not (files := list_read_files(source)):
        return str(source)  # an option such as --mask also takes names
    digest = hashlib.sha256(repr(ArraySource.parse(source).variable).encode())
    for file in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


class InputFiles:
    """The files behind `sources`, recognised under any name or link."""

    def __init__(self, sources: Iterable[PathLike | ArraySource]) -> None:
        files = (file for source in sources for file in list_read_files(source))
        self._identities = set(map(_get_identity, files))

    def __contains__(self, file: Path) -> bool:
        return file.is_file() and _get_identity(file) in self._identities

    def check_not_replaced(self, outputs: Iterable[Path]) -> None:
        """Raise FileError if one of `outputs` is an input."""
        for file in outputs:
            if file in self:
                raise FileError(f"{file}: is one of the inputs; choose another output")


def _get_identity(file: Path) -> tuple[int, int] | Path:
    status = file.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else file.resolve()
