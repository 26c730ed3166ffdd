"""The `gramfit` command. `--version` and `--cmake-dir` work without the `cli` extra."""

import gc
import importlib.util
import os
import sys

from . import __version__
from ._cmake import cmake_dir

_EXTRA = ("duckdb", "pyarrow", "rich", "typer")


class _WithoutPandas:
    """Hides pandas, which pyarrow would import just to look for its types, and which is slow."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does not use pandas", name=name)


def _trim_start_up() -> None:
    """Imports take most of a small file's time, and a fifth of a gigabyte's."""
    sys.meta_path.insert(0, _WithoutPandas())
    gc.set_threshold(100_000)
    # scipy's own BLAS is never called, but its threads would spin on the reader's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    """Run the command in `sys.argv`."""
    if sys.argv[1:] == ["--version"]:
        print(f"gramfit {__version__}")
    elif sys.argv[1:] == ["--cmake-dir"]:
        print(cmake_dir())
    elif absent := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        sys.exit(
            f"error: the command line needs {', '.join(absent)}. "
            'In gramfit\'s source folder, run: pip install ".[cli]"'
        )
    else:
        _trim_start_up()
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if getattr(sys, name) is None:  # closed by the caller
                setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        try:
            from .cli import run

            status = run(sys.argv[1:])
        except KeyboardInterrupt:
            status = 130
        gc.freeze()  # spares a last walk over every module
        sys.exit(status)


if __name__ == "__main__":
    main()
