"""Option groups."""

from dataclasses import dataclass

import click

from qfraud.commands.options.groups import declare_option, find_given_flags, pass_group


@dataclass(frozen=True, kw_only=True)
class InnerOptions:
    max_rows: int = declare_option(default=5)
    kind: str = declare_option("--split", default="time")


@dataclass(frozen=True, kw_only=True)
class OuterOptions:
    inner: InnerOptions
    verbose: bool = declare_option(is_flag=True)


def test_pass_group_builds_nested_groups():
    calls = []

    @click.command()
    @click.argument("name")
    @pass_group("options", OuterOptions)
    def command(name, options):
        calls.append((name, options, find_given_flags(InnerOptions)))

    command(["x", "--split", "group", "--verbose"], standalone_mode=False)
    assert calls == [
        ("x", OuterOptions(inner=InnerOptions(max_rows=5, kind="group"), verbose=True), ["--split"])
    ]
