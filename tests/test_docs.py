"""The manual's code runs, and its links lead somewhere."""

import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import lanewise

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"(?ms)^( *)```(\w*)\n(.*?)^ *```")
# Code that adds to the compiler, or redirects Numba, needs a process of its own.
LASTING = re.compile(r"lanewise\._|install\(|os\.environ")


def blocks(text, language):
    """Return a page's code in one language, with every line at the number that it has in the page."""
    code = ""
    for block in FENCE.finditer(text):
        if block[2] == language:
            code += "\n" * (text.count("\n", 0, block.start(3)) - code.count("\n"))
            code += re.sub(f"(?m)^{block[1]}", "", block[3])
    return code


def run_page(page):
    """The Python blocks make one script in the current folder. Sessions at the prompt then use its names."""
    text, script = page.read_text(encoding="utf-8"), Path(f"{page.stem}_page.py").resolve()
    script.write_text(blocks(text, "python"), encoding="utf-8")
    with lanewise.device("cpu"):  # whose output the pages show
        names = runpy.run_path(str(script), run_name="__main__")
        sessions = doctest.DocTestParser().get_doctest(blocks(text, "pycon"), names, page.name, str(page), 0)
        assert doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(sessions).failed == 0


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    found = set()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        anchor = stem = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            anchor = f"{stem}-{(repeats := repeats + 1)}"
        found.add(anchor)
    return found


def broken_links(page):
    broken = []
    for link in re.findall(r'(?:\]\(|src="|href=")([^)"\s]+)', re.sub("`[^`]*`", "", prose(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(link)
    return broken


def code_of(page):
    text = page.read_text(encoding="utf-8")
    return blocks(text, "python") + blocks(text, "pycon")


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if LASTING.search(code_of(page)):
        subprocess.run([sys.executable, "-P", __file__, page], check=True)
    else:
        run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_resolve(page):
    assert broken_links(page) == []


def test_a_wrong_page_would_be_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`\n[1](#a-b) [2](page.md#c) ![3](no.png)\n```python\nx = 1\n```\n```pycon\n>>> x\n2\n```\n"
    )
    assert broken_links(page) == ["page.md#c", "no.png"]
    with pytest.raises(AssertionError):
        run_page(page)


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
