"""Where each result goes, and whether an existing one may be replaced or skipped."""

import filecmp
import hashlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from subnyq.cli.input_files import InputFiles, compute_digest, list_read_files
from subnyq.cli.options import check_force_or_resume
from subnyq.io.arrays import ArraySource
from subnyq.io.discovery import collect_inputs
from subnyq.io.filesystem import (
    FileError,
    PathLike,
    check_output_directory,
    reserve_temporary_path,
    write_atomic,
)
from subnyq.io.writers import check_format, get_suffix, list_output_files

JOURNAL_NAME = ".subnyq-resume"
"""In the output directory: each line has a result's name, and a digest of its input and options."""


class Destination:
    """The inputs of a run, and `-o`: a file, or a directory for results named after the inputs.

    Parameters
    ----------
    output : str
    arguments : sequence of str
        Input files and directories.
    input_suffixes, formats : collection of str
        The suffixes that are read from a directory, and those that can be written.
    options : mapping
        All that determines a result besides its input.
    option_paths : mapping
        The options that name files. Like the inputs, not even `force` replaces those.
    suffix : str, optional
        The format within a directory.
    force, resume : bool
        Whether existing results are replaced, or skipped if their input and options are the same.
    """

    def __init__(
        self,
        output: str,
        arguments: Sequence[str],
        input_suffixes: Collection[str],
        formats: tuple[str, ...],
        *,
        options: Mapping[str, Any],
        option_paths: Mapping[str, PathLike],
        suffix: str | None = None,
        force: bool,
        resume: bool,
    ) -> None:
        check_force_or_resume(force, resume)
        excluded = {
            file.resolve() for path in option_paths.values() for file in list_read_files(path)
        }
        self.inputs = collect_inputs(arguments, input_suffixes, excluded=excluded)
        self.may_exist = force or resume
        self._output, self._formats, self._force, self._resume = (
            Path(output),
            formats,
            force,
            resume,
        )
        self._options, self._option_paths = options, option_paths
        self.input_files = InputFiles([*self.inputs, *option_paths.values()])
        self._get_digest = cache(self._compute_run_digest)
        self._suffix = suffix and "." + suffix.lower().lstrip(".")
        if self._suffix and self._suffix not in formats:
            raise ValueError(f"unknown format {suffix!r}; choose from {', '.join(formats)}")
        is_batch = len(arguments) > 1 or Path(arguments[0]).is_dir()
        names_directory = output.endswith(("/", os.sep)) or self._output.is_dir()
        if is_batch and not names_directory and get_suffix(output) in formats:
            raise FileError(
                f"{output}: with several inputs, or a directory, the output is a directory"
            )
        self._is_directory = is_batch or names_directory or not self._output.suffix
        if self._is_directory:
            check_output_directory(self._output)
        elif self._suffix not in (check_format(output, formats), None):
            raise FileError(f"{output}: its suffix picks the format, but --format is {suffix}")
        self._journal = (self._output if self._is_directory else self._output.parent) / JOURNAL_NAME
        self._has_appended = False

    def is_complete(self, source: ArraySource) -> bool:
        """Return whether a resumed run finds a result of the same input and options."""
        files = (self._get_path(source, suffix) for suffix in self._formats)
        return self._resume and any(
            file.is_file() and self._records.get(_get_key(file)) == self._get_digest(source)
            for file in files
        )

    def get_file(self, source: ArraySource, default_suffix: str) -> Path:
        """Return the file for a result that is not complete, or raise FileError."""
        file = self._get_path(source, default_suffix)
        self.input_files.check_not_replaced(list_output_files(file))
        if self._resume and file.is_file() and self._records.get(_get_key(file)):
            raise _make_mismatch_error(file)
        return file

    def write(self, source: ArraySource, file: Path, write: Callable[..., None]) -> None:
        """Call ``write(path, overwrite=...)``, and record the result for a later `resume`."""
        self.write_companion(file, write)
        if self._is_directory or self._resume or _get_key(file) in self._records:
            self._append_record(file, self._get_digest(source))

    def write_companion(self, file: Path, write: Callable[..., None]) -> None:
        """Write without a record. When resuming, an existing file must equal the new one."""
        if self._resume and file.is_file():
            with reserve_temporary_path(file.parent) as directory:
                write(directory / file.name, overwrite=False)
                names = [part.name for part in list_output_files(file)]
                if filecmp.cmpfiles(directory, file.parent, names, shallow=False)[0] != names:
                    raise _make_mismatch_error(file)
            return
        if _get_key(file) in self._records:  # the old record must not outlive the old result
            self._append_record(file, "")
        write(file, overwrite=self._force)

    def compact_journal(self) -> None:
        """Keep only the last record of each result, in the order of their names."""
        if self._has_appended:
            lines = (f"{name} {digest}\n" for name, digest in sorted(self._read_journal().items()))
            write_atomic(self._journal, "".join(lines).encode(), overwrite=True)

    @cached_property
    def _records(self) -> dict[str, str]:
        return self._read_journal()

    @cached_property
    def _option_description(self) -> str:
        digests = {name: compute_digest(path) for name, path in self._option_paths.items()}
        options = {name: value for name, value in self._options.items() if value is not None}
        return repr(sorted((options | digests).items()))

    def _compute_run_digest(self, source: ArraySource) -> str:
        description = self._option_description + compute_digest(source)
        return hashlib.sha256(description.encode(errors="replace")).hexdigest()[:32]

    def _read_journal(self) -> dict[str, str]:
        text = self._journal.read_text("ascii", "replace") if self._journal.is_file() else ""
        return dict(line.partition(" ")[::2] for line in text.splitlines())

    def _append_record(self, file: Path, digest: str) -> None:
        with self._journal.open("a", encoding="ascii") as stream:
            stream.write(f"{_get_key(file)} {digest}\n")
        self._has_appended = True

    def _get_path(self, source: ArraySource, default_suffix: str) -> Path:
        name = self.inputs[source] + (self._suffix or default_suffix)
        return self._output / name if self._is_directory else self._output


def _make_mismatch_error(file: Path) -> FileError:
    return FileError(
        f"{file}: already exists, but from another input or other options; delete it, or give "
        "--force instead of --resume"
    )


def _get_key(file: Path) -> str:
    return quote(os.fsencode(file.name))
