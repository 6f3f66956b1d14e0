"""The two errors that users can mend themselves, and the wording they share."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class InputError(ValueError):
    """Bad input. The message says where, what is wrong and what to do."""


class DataError(InputError):
    """The data cannot be fitted as they are."""


class ConfigError(InputError):
    """A setting is unknown, out of range or at odds with another."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names with commas, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Point to the nearest choice, or list them all when none is near."""
    known = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(name.casefold(), known, n=1):
        return f"Did you mean {known[near[0]]!r}?"
    return f"The choices are: {listing(known.values(), most=30)}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def checked_count(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= (most or int(value)):
        return int(value)
    span = f"of {least:,} or more" if most is None else f"from {least:,} to {most:,}"
    raise ConfigError(f"{name} is {value!r}. Give a whole number {span}.")


def printable(line: str) -> str:
    """Without the control characters of users' names, which a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in line)
