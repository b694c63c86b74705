"""How a field of an options class is described, checked, stored and passed in Python."""

import dataclasses
import difflib
import functools
import inspect
import numbers
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import numpy as np

from albert_tf.core.errors import AlbertError, require_choice, require_positive


class WrongArgumentsError(AlbertError, TypeError):
    pass


def _could_be(value: Any, kind: Any) -> bool:
    """As Python's own functions have it: a NumPy number is a number, and 0, 1 and None serve for a switch."""
    kind = typing.get_origin(kind) or kind
    if kind is bool:
        return value is None or (isinstance(value, numbers.Number | np.bool_) and value in (0, 1))
    if kind is float:
        return isinstance(value, numbers.Real) and value == value  # not NaN, which would pass every limit
    return isinstance(value, numbers.Integral if kind is int else kind)


@dataclass(frozen=True)
class Flag:
    """Stands in a field's `Annotated` type."""

    help: str = ""
    decided: str = ""  # how the command finds the value where it is None
    choices: tuple[str, ...] = ()
    positive: bool = False
    within: tuple[float, float] | None = None
    stored: bool = True  # whether a run must be resumed with the same value
    # On the command line:
    name: str = ""  # where it is not the field's
    metavar: str | None = None
    parse: Callable[[str], Any] | None = None  # where the field's type is not enough
    positional: bool = False
    several: bool = False  # takes one or more values
    repeated: bool = False  # is given once for each value
    group: str = ""  # its heading in the help


@dataclass(frozen=True)
class Option:
    name: str
    types: tuple[Any, ...]  # the members of its union
    default: Any
    flag: Flag

    @property
    def required(self) -> bool:
        return self.default is dataclasses.MISSING

    @property
    def flag_name(self) -> str:
        return self.flag.name or "--" + self.name.replace("_", "-")

    def check(self, value: Any) -> None:
        if value is None and type(None) in self.types:
            return
        if not any(_could_be(value, kind) for kind in self.types):
            raise WrongArgumentsError(f"{self.flag_name} cannot be {value!r:.60}")
        if self.flag.choices:
            require_choice(self.flag_name, value, self.flag.choices)
        if self.flag.positive:
            require_positive(**{self.name: value})
        if self.flag.within:
            low, high = self.flag.within
            if not low <= value <= high:
                raise AlbertError(f"{self.flag_name} must be from {low:,} to {high:,}, not {value}")


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for option in options_of(type(self)):
            value = getattr(self, option.name)
            if int in option.types and isinstance(value, float) and value.is_integer():
                object.__setattr__(self, option.name, int(value))  # such as 1e3
            option.check(getattr(self, option.name))

    def settings(self) -> dict[str, Any]:
        """What a run stores. A value that the command has yet to decide is left out."""
        stored = [option for option in options_of(type(self)) if option.flag.stored]
        known = [option for option in stored if getattr(self, option.name) is not None or not option.flag.decided]
        return {option.name: getattr(self, option.name) for option in known}


def options_of(kind: type[Options]) -> list[Option]:
    """The class's own fields come first, and then those that it shares."""
    names = [name for base in kind.__mro__ for name in inspect.get_annotations(base)]
    options = []
    for field in sorted(dataclasses.fields(kind), key=lambda field: names.index(field.name)):
        hint, flag = typing.get_args(field.type)
        is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
        options.append(Option(field.name, typing.get_args(hint) if is_union else (hint,), field.default, flag))
    return options


def did_you_mean(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


Arguments = ParamSpec("Arguments")
Given = TypeVar("Given", bound=Options)
Result = TypeVar("Result")


def takes(kind: Callable[Arguments, Given]) -> Callable[[Callable[[Given], Result]], Callable[Arguments, Result]]:
    """Turns a function of an options object into one of its fields, for callers, mypy and `help` alike."""
    signature = inspect.signature(kind)

    def decorate(run: Callable[[Given], Result]) -> Callable[Arguments, Result]:
        @functools.wraps(run)
        def command(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            for name in kwargs:
                if name not in signature.parameters:
                    hint = did_you_mean(name, list(signature.parameters))
                    raise WrongArgumentsError(f"{run.__name__} has no option {name!r}{hint}")
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise WrongArgumentsError(f"{run.__name__}: {error}") from None
            options = kind(*args, **kwargs)
            return run(options)

        plain = [each.replace(annotation=typing.get_args(each.annotation)[0]) for each in signature.parameters.values()]
        returned = inspect.signature(run).return_annotation
        vars(command)["__signature__"] = signature.replace(parameters=plain, return_annotation=returned)
        return command

    return decorate
