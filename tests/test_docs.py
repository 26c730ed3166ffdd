"""Runs the documentation's code. Run this file itself to redraw the pictures in docs/images.

The `python` blocks of a page make one program. It must print what the page's `output` blocks show.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    """Yield each block's first line number and its text."""
    text = page.read_text(encoding="utf-8")
    for match in re.finditer(rf"^( *)```{language}\n(.*?)^\1```", text, re.MULTILINE | re.DOTALL):
        yield text.count("\n", 0, match.start(2)), re.sub(rf"(?m)^{match[1]}", "", match[2])


def run(page, folder):
    """Run a page's code beside a copy of the example files, and return what it prints."""
    program = ""
    for line, code in blocks(page, "python"):  # a traceback then gives the page's line numbers
        program += "\n" * (line - program.count("\n")) + code
    script = folder / f"{page.stem}_page.py"
    script.write_text(program, encoding="utf-8")
    shutil.copytree(ROOT / "docs", folder / "docs")
    paths = [
        str(Path(p).resolve()) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p
    ]
    settings = {"MPLBACKEND": "agg", "PYTHONUTF8": "1", "PYTHONPATH": os.pathsep.join(paths)}
    result = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(blocks(page, "python"))], ids=lambda page: page.name
)
def test_code_runs_and_prints_what_is_shown(page, tmp_path):
    printed = run(page, tmp_path)
    for line, shown in blocks(page, "output"):
        assert shown in printed, f"line {line} of {page.name} is not in:\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(("language", "name"), [("cpp", "example.cpp"), ("text", "output.txt")])
def test_the_cpp_page_shows_the_example(language, name):
    [(_, shown)] = blocks(ROOT / "docs" / "cpp.md", language)
    assert shown == (ROOT / "cpp" / "examples" / name).read_text(encoding="utf-8")


if __name__ == "__main__":
    from PIL import Image

    for page in PAGES:
        with tempfile.TemporaryDirectory() as folder:
            run(page, Path(folder))
            for picture in Path(folder).glob("*.png"):
                if f"images/{picture.name}" in page.read_text(encoding="utf-8"):
                    few_colours = (
                        Image.open(picture).convert("RGB").quantize(255, Image.MAXCOVERAGE)
                    )
                    few_colours.save(ROOT / "docs" / "images" / picture.name, optimize=True)
