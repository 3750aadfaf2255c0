"""Options that several commands share."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


class Pattern(click.ParamType[str]):
    def __init__(self, name: str, pattern: str, rule: str) -> None:
        self.name, self._pattern, self._rule = name, pattern, rule

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.fullmatch(self._pattern, value):
            self.fail(f"{value!r}: use {self._rule}", param, ctx)
        return value


class Time(click.ParamType[datetime]):
    name = "time"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            time = datetime.fromisoformat(value.upper())
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            self.fail(f"{value!r}: use RFC 3339, as in 2026-03-01T12:00:00Z", param, ctx)


NAMESPACE = Pattern("namespace", r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "at most 63 lower-case letters, digits and '-'")
SLUG = Pattern("slug", r"[a-zA-Z0-9][-a-zA-Z0-9_]{0,62}", "at most 63 letters, digits, '-' and '_'")

kubeconfig = click.option("--kubeconfig", metavar="FILE", help="The kubeconfig to use, in place of kubectl's.")
context = click.option("--context", metavar="NAME", help="The context to use, in place of the current one.")
output = click.option("-o", "--output", metavar="FILE", help="Write to this file.")
complete = click.option(
    "--complete", is_flag=True, help="The files are the whole cluster: a kind that they lack is empty."
)
default_namespace = click.option(
    "-n", "--namespace", type=NAMESPACE, default="default", help="The namespace of objects in files that name none."
)


def output_format(*choices: str) -> Callable[[F], F]:
    return click.option("--format", "output_format", type=click.Choice(choices), default=choices[0], show_default=True)


def source(command: F) -> F:
    now = click.option("--now", type=Time(), help="Judge as of this time.  [default: when the source was read]")
    for option in (
        now,
        complete,
        default_namespace,
        context,
        kubeconfig,
        click.argument("paths", nargs=-1, metavar="[SOURCE]..."),
    ):
        command = option(command)
    return command
