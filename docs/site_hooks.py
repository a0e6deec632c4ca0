"""MkDocs hooks. The pages are read in the repository too, and link to files outside docs/."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
TOP = {
    "index.md": "README.md",
    "changelog.md": "CHANGELOG.md",
    "contributing.md": "CONTRIBUTING.md",
}
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[#)])")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the top-level pages, and a page for each source file that is linked to."""
    texts = {uri: (ROOT / name).read_text("utf-8") for uri, name in TOP.items()}
    for page in (*DOCS.rglob("*.md"), *(ROOT / name for name in TOP.values())):
        for link in LINK.findall(page.read_text("utf-8")):
            path = (page.parent / link).resolve()
            if (uri := _uri(path)).startswith("source/"):
                name, code = path.relative_to(ROOT).as_posix(), path.read_text("utf-8")
                texts[uri] = f"# `{name}`\n\n````{path.suffix[1:]}\n{code}````\n"
    for uri, text in texts.items():
        files.append(File.generated(config, uri, content=text))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    uri = page.file.src_uri
    if uri.startswith("source/"):
        return markdown
    folder = ROOT if uri in TOP else (DOCS / uri).parent

    def moved(link: re.Match[str]) -> str:
        target = _uri((folder / link[0]).resolve())
        return Path(os.path.relpath(target, Path(uri).parent)).as_posix()

    markdown = re.sub(r"(?m)^(```\w+) file=(\S+)", r'\1 title="\2"', markdown)
    return LINK.sub(moved, markdown)


def _uri(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    name = path.relative_to(ROOT).as_posix()
    return {name: uri for uri, name in TOP.items()}.get(name, f"source/{name}.md")
