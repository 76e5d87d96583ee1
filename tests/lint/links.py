"""Fails if a Markdown page in one of the given folders links to a missing file or heading."""
import re
import sys
from pathlib import Path


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def dead_links(page: Path) -> list[str]:
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    dead = []
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            dead.append(f"{page}: {link}")
    return dead


if __name__ == "__main__":
    pages = [page for folder in sys.argv[1:] for page in Path(folder).glob("*.md")]
    faults = [link for page in pages for link in dead_links(page)]
    sys.exit("\n".join(faults) or (None if pages else "there are no pages"))
