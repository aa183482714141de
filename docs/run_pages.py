"""Run the code on the manual's pages, and write its output and pictures into them.

    python docs/run_pages.py [PAGE...]      # in place; by default, every page
    python docs/run_pages.py --into build   # in a copy, from which the site is built

Each page runs in an empty folder, from top to bottom. A fenced block is one of these:

- A block whose first line is a comment with a file's name is saved as that file.
- A ``python`` block is run. What it prints replaces the ``text`` block right after it.
- A ``console`` block has ``$ hiddenwood ...`` commands, each followed by what it prints.

A picture that the code saves replaces the one of that name which the page shows.
"""

import argparse
import contextlib
import difflib
import io
import os
import re
import shlex
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

_BLOCK = re.compile(
    r"^```(?P<language>\w+)\n(?P<code>.*?)^```\n(?P<output>\n```text\n.*?^```\n)?",
    re.DOTALL | re.MULTILINE,
)
_FILE_NAME = re.compile(r"(?:#|<!--) ([\w-]+\.\w+)(?: -->)?\n")
_PICTURE = re.compile(r"!\[[^\]]*\]\(([^)]+)\)")
# Another processor or library version changes digits, and may change a close choice. So a stored
# output counts as current while this share of its words is the same, whatever its numbers are.
_LEAST_SAME_WORDS = 0.7


def run_page(page: Path) -> list[str]:
    """Rewrite a page with its code's output. Return the stored outputs that were out of date."""
    text = page.read_text("utf-8")
    names: dict[str, object] = {"__name__": "__main__"}
    outdated = []

    def refreshed(block: re.Match[str]) -> str:
        fresh = _run_block(block, names, page)
        stored_output = block[0].removeprefix(f"```python\n{block['code']}```\n")
        fresh_output = fresh.removeprefix(f"```python\n{block['code']}```\n")
        if _share_of_same_words(stored_output, fresh_output) < _LEAST_SAME_WORDS:
            outdated.append(f"{page.name} shows{stored_output}\nbut prints{fresh_output}")
        return fresh

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        page.write_text(_BLOCK.sub(refreshed, text), "utf-8")
        for link in _PICTURE.findall(text):
            saved = Path(Path(link).name)
            if saved.exists():
                shutil.copyfile(saved, page.parent / link)
    return outdated


def _run_block(block: re.Match[str], names: dict[str, object], page: Path) -> str:
    """Run one fenced block, and return it with its output."""
    code = block["code"]
    file_name = _FILE_NAME.match(code)
    if file_name:
        Path(file_name[1]).write_text(code, "utf-8")
    elif block["language"] == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page.name, "exec"), names)
        output = _tidy(printed.getvalue())
        return f"```python\n{code}```\n" + (f"\n```text\n{output}```\n" if output else "")
    elif block["language"] == "console":
        commands = re.findall(r"^\$ (.*)$", code, re.MULTILINE)
        session = "".join(f"$ {command}\n{_run_command(command)}" for command in commands)
        return f"```console\n{session}```\n"
    return block[0]


def _run_command(command: str) -> str:
    """What a `hiddenwood` command prints. It runs in this process, to import the libraries once."""
    from typer.testing import CliRunner

    from hiddenwood_experiments.cli.main import app

    arguments = shlex.split(command, comments=True)[1:]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(f"{command} failed: {result.output}")
    return _tidy(result.stdout)


def _tidy(printed: str) -> str:
    """The text without blank lines at its ends, or spaces at the ends of its lines."""
    lines = printed.rstrip().lstrip("\n").splitlines()
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _share_of_same_words(first: str, second: str) -> float:
    first_words, second_words = (sorted(re.findall(r"[^\W\d]{2,}", t)) for t in (first, second))
    return difflib.SequenceMatcher(None, first_words, second_words, autojunk=False).ratio()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path)
    parser.add_argument("--into", type=Path, help="work on a copy, and fail if a page is outdated")
    options = parser.parse_args()

    root = ROOT
    if options.into:
        root = options.into.resolve()
        for folder in "docs", "examples":
            shutil.rmtree(root / folder, ignore_errors=True)
            shutil.copytree(ROOT / folder, root / folder)
        for file in "README.md", "CHANGELOG.md":
            shutil.copyfile(ROOT / file, root / file)
    pages = [page.resolve() for page in options.pages]
    pages = pages or [root / "README.md", *sorted(root.glob("docs/**/*.md"))]

    # Pages run side by side, so each gets one thread. Their programs need this Python.
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    os.environ["PATH"] = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]
    with ProcessPoolExecutor(min(2, len(pages))) as pool:
        outdated = [each for of_page in pool.map(run_page, pages) for each in of_page]
    if outdated and options.into:
        sys.exit("\n".join([*outdated, "Run `make pages`, and read the text around each output."]))


if __name__ == "__main__":
    main()
