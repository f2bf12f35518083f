"""Refusals, and checks of single values, each of which returns its value as a plain Python one."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np


class Refusal(Exception):
    """One whose advice names an `option`, so that an interface without it can give other advice."""

    def __init__(self, cause: str, advice: str = "", option: str = "", field: str = "") -> None:
        super().__init__(cause)
        self.cause, self.advice, self.option, self.field = cause, advice, option, field

    def __str__(self) -> str:
        where = f"{self.field}: " if self.field else ""
        return f"{where}{self.cause}; {self.advice}" if self.advice else f"{where}{self.cause}"


class BadValue(Refusal, ValueError):
    pass


class BadType(Refusal, TypeError):
    pass


def in_field(name: str, error: Exception) -> Exception:
    """The error, with a field's name in front."""
    if isinstance(error, Refusal):
        error.field = name
        return error
    return type(error)(f"{name}: {error}") if name else error


def naming[T](name: str, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function`, and name the field in its refusal."""
    try:
        return function(*arguments)
    except (ValueError, TypeError) as error:
        raise in_field(name, error) from None


def number(name: str, value: object, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (0 <= float(value) <= most and math.isfinite(value)):
        allowed = "finite and at least 0 (0 is off)" if most == math.inf else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be {allowed}, got {value!r}")
    return float(value)


def integer(name: str, value: object, least: int = 0, most: int = 2**64 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most}, got {value!r}")
    return int(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def choice(name: str, value: object, *allowed: str) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return value


def known_format(what: str, found: object, version: int) -> None:
    if found != version:
        raise ValueError(
            f"{what} has format {found!r}, but this fastmix reads formats up to {version}; "
            "upgrade fastmix"
        )


def saved_state(owner: str, saved: object, keys: list[str], version: int) -> None:
    if not isinstance(saved, Mapping) or "format" not in saved:
        raise ValueError(f"expected what {owner}.state_dict() returns, got {saved!r:.200}")
    known_format("the state", saved["format"], version)
    if set(saved) != set(keys):
        raise ValueError(f"a state of {owner} must have the keys {keys}, got {list(saved)}")


def instance[T](name: str, value: object, cls: type[T]) -> T:
    if not isinstance(value, cls):
        raise TypeError(f"{name} must be a fastmix.{cls.__name__}, got {value!r:.80}")
    return value


def samples_alike(descriptions: Sequence[object]) -> None:
    for index, found in enumerate(descriptions):
        if found != descriptions[0]:
            raise ValueError(
                f"sample {index} is {found}, but sample 0 is {descriptions[0]}; "
                "resize, pad or convert all samples to one shape and dtype before mixing"
            )
