"""references.py SOURCE PROGRAMS: checks what the manual refers to, and prints TAP."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

source, programs = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
manual = sorted(source.glob("docs/*.md"))


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub makes from a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_some(pattern: str, text: str) -> list:
    """A check that finds nothing to look at would pass for the wrong reason."""
    found = re.findall(pattern, text, re.M)
    if not found:
        sys.exit(f"Bail out! nothing matches {pattern}")
    return found


def links_resolve() -> Iterator[str]:
    for page in [*source.glob("*.md"), *manual]:
        for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page.name} links to {link}, which does not exist"


def the_readme_lists_every_page() -> Iterator[str]:
    listed = find_some(r"^\| \[.*\]\(docs/(.*?)\)", (source / "README.md").read_text())
    yield from (f"the README's table lacks {page.name}" for page in manual if page.name not in listed)


def help_text(*words: str) -> str:
    return subprocess.check_output([programs / "berth", *words, "--help"], text=True, timeout=60)


def every_command_and_option_is_described() -> Iterator[str]:
    text = "".join(page.read_text() for page in manual)
    names = set()
    for command in find_some(r"^  ([a-z]+(?: [a-z]+)?)  +[A-Z]", help_text()):
        names.add(f"berth {command}")
        for forms in re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", help_text(*command.split()), re.M):
            names.update(filter(None, forms))
    if not {"berth fs read", "-v", "--volume"} <= names:
        yield "this test no longer understands the help pages"
    for name in sorted(names):
        if not re.search(rf"(?<![\w-]){name}(?![\w-])", text):
            yield f"no page mentions {name}"


def the_tests_of_security_promises_exist() -> Iterator[str]:
    table = prose(source / "docs/security.md").partition("\n| Promise | Test |\n|---|---|\n")[2]
    for cell in find_some(r"^\|.*\| (.*) \|$", table):
        for group in cell.split(";"):
            name, *cases = find_some(r"`(.*?)`", group)
            file = source / "tests" / name
            if not file.is_file():
                yield f"there is no tests/{name}"
                continue
            defined = re.findall(r"^test_(\w+)\(\)", file.read_text(), re.M)
            yield from (f"tests/{name} has no case {case}" for case in cases if case not in defined)


def troubleshooting_quotes_real_messages() -> Iterator[str]:
    """Each part of a quoted message, between the "..." that stand for what varies, is in one of the programs."""
    contents = [file.read_bytes() for file in programs.glob("berth*") if file.is_file()]
    for message in find_some(r"`berth: (.*?)`", prose(source / "docs/troubleshooting.md")):
        for part in message.split("..."):
            if not any(part.strip(" :;").encode() in content for content in contents):
                yield f"no program says: {part}"


checks = [
    links_resolve,
    the_readme_lists_every_page,
    every_command_and_option_is_described,
    the_tests_of_security_promises_exist,
    troubleshooting_quotes_real_messages,
]
print(f"1..{len(checks)}")
failed = False
for number, check in enumerate(checks, 1):
    problems = list(check())
    failed |= bool(problems)
    print("not ok" if problems else "ok", number, check.__name__)
    for problem in problems:
        print(f"# {problem}")
sys.exit(failed)
