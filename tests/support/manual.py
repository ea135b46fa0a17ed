"""The manual's pages, parsed: their code, their links and their anchors."""

import re
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

PROJECT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "bench/README.md",
    *(
        str(path.relative_to(PROJECT))
        for pattern in ("docs/**/*.md", "examples/*/*.md")
        for path in sorted(PROJECT.glob(pattern))
    ),
]
_SHELL = "__import__('subprocess').run(['bash', '-euo', 'pipefail', '-c', {!r}], check=True)"
_TRANSCRIPT = "assert (_ := __import__('subprocess').getoutput({!r})) == {!r}, _"


def _tokens(text):
    return MarkdownIt().enable("table").parse(text)


def script(text):
    """One Python program that does what the page's blocks say, in order, on the same line numbers.

    Python blocks share their names, and shell blocks go to bash. A C block is saved under the name
    in its first line, such as /* play.c */, for a shell block to compile. A console block is one
    command, and exactly what it must print. A block that follows the comment
    <!-- not run: REASON --> is left out, as is one in any other language.
    """
    program = ""
    for before, block in pairwise([None, *_tokens(text)]):
        if block.type != "fence" or block.info not in ("python", "sh", "c", "console"):
            continue
        if before and before.type == "html_block" and before.content.startswith("<!-- not run: "):
            continue
        program += "\n" * (block.map[0] + 1 - program.count("\n"))
        if block.info == "python":
            program += block.content
        elif block.info == "sh":
            program += _SHELL.format(block.content)
        elif block.info == "console":
            command, _, output = block.content.removeprefix("$ ").partition("\n")
            program += _TRANSCRIPT.format(command, output.removesuffix("\n"))
        else:
            name = re.match(r"/\* (\w+\.c) \*/", block.content)
            assert name, f"the C at line {block.map[0] + 1} needs a file name, or a 'not run' mark"
            program += f"__import__('pathlib').Path({name[1]!r}).write_text({block.content!r})"
    return program


def anchors(text):
    """Those that GitHub gives to the headings."""
    for opening, heading in pairwise(_tokens(text)):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children)
            yield re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")


def broken_links(page):
    """The links and images of a page that lead to no file or heading. URLs are not followed."""
    for token in _tokens(page.read_text("utf-8")):
        for child in token.children or ():
            link = child.attrs.get("href") or child.attrs.get("src")
            if not link or "://" in link:
                continue
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target.read_text("utf-8"))):
                yield link
