"""Each folder of the C++ core includes only itself and the folders before it."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "cpp" / "src"
LAYERS = (
    *("kernels", "support", "linalg", "data", "moments", "effects", "penalty"),
    *("problem", "solvers", "fit", "selection", "inference", "many"),
)


def upward_includes(folder, code):
    allowed = {"gramfit", *LAYERS[: LAYERS.index(folder) + 1]}
    included = re.findall(r'^\s*#\s*include\s*"([^"]+)"', code, flags=re.MULTILINE)
    return [name for name in included if name.split("/")[0] not in allowed]


def test_every_folder_is_a_layer():
    assert {path.name for path in SOURCE.iterdir() if path.is_dir()} == set(LAYERS)


def test_no_file_includes_a_later_layer():
    found = {
        str(path.relative_to(SOURCE)): upward_includes(path.parent.name, path.read_text())
        for path in SOURCE.glob("*/*.?pp")
    }
    assert len(found) > 100
    assert {name: upward for name, upward in found.items() if upward} == {}


def test_an_upward_include_is_found():
    code = '#include "support/range.hpp"\n#include "fit/solve.hpp"\n#include "../fit/plan.hpp"\n'
    assert upward_includes("data", code) == ["fit/solve.hpp", "../fit/plan.hpp"]


def test_no_two_headers_define_one_class():
    """The linker would quietly give both the destructor of one."""
    code = "".join(path.read_text() for path in SOURCE.glob("*/*.hpp"))
    names = re.findall(r"^(?:class|struct) (\w+)[^;\n]*\{", code, flags=re.MULTILINE)
    assert len(names) > 50
    assert {name for name in names if names.count(name) > 1} == set()
