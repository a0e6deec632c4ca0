"""Gather the site's pages in build/docs, for Zensical.

The pages are read in the repository too, so they link to files outside docs/. Here each such file
becomes a page, and the links follow it.
"""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DOCS, PAGES = ROOT / "docs", ROOT / "build" / "docs"
TOP = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[#)])")


def place(path: Path) -> Path:
    """Where a file of the repository stands on the site."""
    if path.is_relative_to(DOCS):
        return PAGES / path.relative_to(DOCS)
    name = path.relative_to(ROOT).as_posix()
    return PAGES / TOP.get(name, f"source/{name}.md")


def write(path: Path, text: str) -> None:
    place(path).parent.mkdir(parents=True, exist_ok=True)
    place(path).write_text(text, encoding="utf-8")


def add_page(page: Path) -> None:
    def followed(link: re.Match[str]) -> str:
        target = (page.parent / link[0]).resolve()
        if place(target).is_relative_to(PAGES / "source"):
            name, code = target.relative_to(ROOT).as_posix(), target.read_text("utf-8")
            write(target, f"# `{name}`\n\n````{target.suffix[1:]}\n{code}````\n")
        return place(target).relative_to(place(page).parent, walk_up=True).as_posix()

    text = re.sub(r"(?m)^(```\w+) file=(\S+)", r'\1 title="\2"', page.read_text("utf-8"))
    write(page, LINK.sub(followed, text))


if __name__ == "__main__":
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(DOCS / "images", PAGES / "images")
    for page in (*DOCS.rglob("*.md"), *(ROOT / name for name in TOP)):
        add_page(page)
