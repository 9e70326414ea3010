"""The pages of the manual, and their examples."""

import re

from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
AS_ROOT_ALREADY = 'sudo() { "$@"; }\n'
HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]*)|^```(\w*)\n(.*?)^```", re.M | re.S)


def anchor(title):
    return re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")


def anchors(page):
    return [anchor(title) for title, _, _ in HEADING_OR_BLOCK.findall(page.read_text()) if title]


def blocks(language):
    """The blocks under each heading, joined, and named like "guides/stalls#ask-why"."""
    found = {}
    for page in PAGES:
        path = str(page.relative_to(ROOT).with_suffix("")).removeprefix("docs/")
        for title, its_language, text in HEADING_OR_BLOCK.findall(page.read_text()):
            if title:
                name = f"{path}#{anchor(title)}"
            elif its_language == language:
                found[name] = found.get(name, "") + text
    return found


def example(name):
    return blocks("sh")[name]
