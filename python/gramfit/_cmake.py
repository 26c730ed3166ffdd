"""Where the wheel keeps the C++ library."""

from pathlib import Path

from . import _core


def cmake_dir() -> Path:
    """The folder to give CMake as ``gramfit_DIR``, for ``find_package(gramfit CONFIG)``."""
    # Beside the extension, which an editable install keeps apart from the Python sources.
    return Path(_core.__file__).parent / "lib" / "cmake" / "gramfit"
