"""Refuse an option that takes one value and is given twice. Typer would keep only the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperGroup

from fabricmon.model.errors import InputError

# These select nothing, and a wrapper script or an image may set them for its caller to override.
OVERRIDABLE = {
    *("--config", "--data-dir", "--sysfs-root", "--listen", "--url"),
    *("--interval", "--timeout", "--format", "--output"),
}


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeats(ctx, args)
        return super().parse_args(ctx, args)


class Group(TyperGroup):
    """A group of commands that has options of its own."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeats(ctx, args)
        return super().parse_args(ctx, args)


def _refuse_repeats(context: Any, args: list[str]) -> None:
    *_, given = context.command.make_parser(context).parse_args(list(args))
    for option, count in Counter(given).items():
        if count > 1 and not (option.multiple or option.is_flag or OVERRIDABLE & {*option.opts}):
            raise InputError(
                f"{option.opts[0]}: given more than once, but `{context.command_path}` takes one"
            )
