"""Writes the manual: a page for each command, and one for each file in ../man."""

import os
import re
import time
from pathlib import Path
from textwrap import dedent
from typing import Iterable, Iterator

import roff
from commands import Command, Option

# They say how to start the daemon, and mean nothing in its file.
NOT_SETTINGS = {"config", "check", "json", "help"}


def page_name(command: Command) -> str:
    return "-".join(command.words)


def reference(command: Command) -> str:
    return roff.bold(page_name(command)) + "(1)"


def option_item(option: Option) -> str:
    tag = (f"-{option.letter}, " if option.letter else "") + f"--{option.name}"
    if option.value:
        tag += f"[={option.value}]" if option.is_value_optional else f" {option.value}"
    return roff.item(roff.syntax(tag), roff.prose(option.help))


def setting_item(option: Option) -> str:
    value = option.value if option.value and not option.is_value_optional else "yes|no"
    tag = f"{option.name} = {value}" + (f"|{option.value}" if option.is_value_optional else "")
    return roff.item(roff.syntax(tag), roff.prose(option.help))


def command_items(command: Command) -> Iterator[str]:
    return (roff.item(reference(each), roff.prose(each.summary)) for each in command.subcommands)


def command_page(program: Command, command: Command) -> Iterator[str]:
    summary = command.summary[0].lower() + command.summary[1:]
    yield f".SH NAME\n{roff.literal(page_name(command))} \\- {roff.prose(summary)}"
    yield f".SH SYNOPSIS\n{roff.syntax(f'{command.name} {command.usage}')}"
    yield f".SH DESCRIPTION\n{roff.prose(command.summary)}."
    for text in command.details:
        if text.startswith(" "):
            yield roff.code(dedent(text))
        else:
            yield f".PP\n{roff.prose(text)}"
    if command.subcommands:
        yield from [".SH COMMANDS", *command_items(command)]
    if command.options:
        yield ".SH OPTIONS"
        yield from map(option_item, command.options)
    yield f".SH EXAMPLES\n{roff.code(command.example)}"
    related = [reference(each) for each in program.walk() if each.words == command.words[:-1]]
    if len(command.words) > 2:
        related.insert(0, reference(program))
    if any(option.name == "config" for option in command.options):
        related.append(roff.bold("lookback.conf") + "(5)")
    yield ".SH SEE ALSO\n" + ",\n".join(related)


def finish(name: str, version: str, body: Iterable[str]) -> str:
    title, _, section = name.rpartition(".")
    seconds = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    date = time.strftime("%Y-%m-%d", time.gmtime(seconds))
    head = f'.TH {roff.literal(title.upper())} {section} {date} "lookback {version}"'
    # Options and paths must not be hyphenated, and lines that have them justify badly.
    text = "\n".join([head, ".nh", ".ad l", *body, ""])
    return re.sub(r"^(\.S[HS] .*\n)\.PP\n", r"\1", text, flags=re.MULTILINE)


def reference_text(source: Path, name: str) -> str:
    """A page of docs/reference, without its title."""
    return (source / "docs" / "reference" / name).read_text("utf-8").partition("\n")[2]


def pages(program: Command, source: Path, version: str, doc_dir: str) -> dict[str, str]:
    """By file name, such as lookback-run.1."""
    settings = program.find("lookback daemon").options
    defaults = (source / "packaging" / "lookback.conf").read_text("utf-8").rstrip()
    inserts = {
        "@COMMANDS@": list(command_items(program)),
        "@EXAMPLE@": [roff.code(program.example)],
        "@SETTINGS@": [setting_item(each) for each in settings if each.name not in NOT_SETTINGS],
        "@CONFIGURATION@": list(roff.markdown(reference_text(source, "configuration.md"))),
        "@DEFAULTS@": [roff.code(defaults)],
        "@LIBRARY@": list(roff.markdown(reference_text(source, "library.md"))),
    }
    bodies = {
        f"{page_name(command)}.1": list(command_page(program, command))
        for command in program.walk()
        if command is not program
    }
    for path in (source / "packaging" / "man").glob("*.md"):
        blocks = roff.markdown(path.read_text("utf-8").replace("@docdir@", doc_dir))
        bodies[path.stem] = [part for block in blocks for part in inserts.get(block, [block])]
    return {name: finish(name, version, body) for name, body in bodies.items()}
