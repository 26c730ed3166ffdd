"""The `gramfit` command. `--version` and `--cmake-dir` work without the `cli` extra."""

import importlib.util
import sys

from . import __version__
from ._cmake import cmake_dir

_EXTRA = ("duckdb", "pyarrow", "rich", "typer")


class _WithoutPandas:
    """Hides pandas, which pyarrow would import just to look for its types, and which is slow."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does not use pandas", name=name)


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
        sys.meta_path.insert(0, _WithoutPandas())
        from .cli import run

        sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
