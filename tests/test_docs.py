"""The examples in the docs run, and their commands, options and links exist."""

import re
import shlex
from pathlib import Path

import click
import pytest

from qfraud.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def find_blocks(page, *languages):
    return [block for block in CODE_BLOCK.findall(page.read_text()) if block[0] in languages]


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def parse_commands(code):
    """The arguments of each `qfraud` command in a shell block."""
    lines = [line.removeprefix("$ ") for line in code.replace("\\\n", " ").splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("qfraud ")]


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages([page for page in PAGES if find_blocks(page, "python", "sh")])
def test_examples_run(page, qfraud, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, code in find_blocks(page, "python", "sh"):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for arguments in parse_commands(code):
            result = qfraud(*arguments)
            assert result.exit_code == 0, f"{arguments}\n{result.output}"


@parametrize_pages([page for page in PAGES if find_blocks(page, "console")])
def test_console_commands_use_existing_options(page):
    """`console` blocks need the user's files, accounts or much time, so they are checked but not run."""
    for _, code in find_blocks(page, "console"):
        for arguments in parse_commands(code):
            command = main
            while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
                command = command.get_command(click.Context(main), arguments.pop(0))
            flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
            used_flags = {argument.partition("=")[0] for argument in arguments if argument.startswith("--")}
            assert used_flags <= flags | {"--help"}


@parametrize_pages(PAGES)
def test_links_resolve(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", CODE_BLOCK.sub("", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in find_anchors(target), f"{path}#{anchor}"
