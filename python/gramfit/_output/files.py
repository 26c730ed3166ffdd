"""Writing a file whole, or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Replace a file in one step, so that no reader and no crash sees a part of it.

    The draft has no name until it is complete, so a killed process leaves nothing behind.
    """
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    with _blaming(path):
        mode = _mode_to_keep(target)
        file = _nameless_file(target.parent)
    with _blaming(path, only_unnamed=True), file:
        yield file
        with _blaming(path):
            _publish(file, target, mode)


@contextlib.contextmanager
def _blaming(path: Path, only_unnamed: bool = False) -> Iterator[None]:
    """Make errors name the file that was asked for. The caller's may be about other files."""
    try:
        yield
    except OSError as error:
        if only_unnamed and error.filename is not None:
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def _mode_to_keep(target: Path) -> int | None:
    """Return a file's permissions. Refuse it if it is read-only, which renaming would ignore."""
    if not target.exists():
        return None
    mode = stat.S_IMODE(target.stat().st_mode)
    allowed = os.access(target, os.W_OK, effective_ids=os.access in os.supports_effective_ids)
    if not (allowed and mode & 0o222):  # the superuser is allowed anything
        raise OSError(errno.EACCES, "The file is read-only; make it writable, or choose another")
    return mode


def _nameless_file(folder: Path) -> BinaryIO:
    if hasattr(os, "O_TMPFILE"):  # unlike tempfile's, this one can be given a name
        with contextlib.suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    file: Any = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    return cast(BinaryIO, file)  # on Windows, a wrapper that acts as one


def _publish(file: BinaryIO, target: Path, mode: int | None) -> None:
    file.flush()
    os.fsync(file.fileno())
    if mode is None and _link(file, target, mode):
        return
    # A link cannot replace a file, so the draft has a name of its own for an instant.
    draft = target.with_name(f".gramfit-{secrets.token_hex(8)}.tmp")
    try:
        if not _link(file, draft, mode):
            _copy(file, draft, mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _link(file: BinaryIO, name: Path, mode: int | None) -> bool:
    """Give a nameless file a name, and tell whether the system could."""
    if not hasattr(os, "O_TMPFILE"):
        return False
    try:
        if mode is not None:
            os.chmod(file.fileno(), mode)
        # Python follows the link only if it is given some descriptor.
        os.link(f"/proc/self/fd/{file.fileno()}", name, src_dir_fd=file.fileno())
    except OSError:
        return False
    return True


def _copy(file: BinaryIO, name: Path, mode: int | None) -> None:
    with name.open("xb") as copy:
        if mode is not None:
            name.chmod(mode)
        file.seek(0)
        shutil.copyfileobj(file, copy)
        copy.flush()
        os.fsync(copy.fileno())
