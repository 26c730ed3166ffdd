"""The `gramfit` command. `--version` and `--cmake-dir` work without the `cli` extra."""

import importlib
import importlib.util
import sys

from . import __version__
from ._cmake import cmake_dir

_EXTRA = ("duckdb", "pyarrow", "rich", "typer")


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
        importlib.import_module("gramfit.cli").run()


if __name__ == "__main__":
    main()
