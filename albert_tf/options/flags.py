"""How a field of an options class is described, checked and passed in Python."""

import dataclasses
import difflib
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, ParamSpec, TypeVar

import msgspec
import numpy as np

from albert_tf.core.errors import AlbertError, require_choice


class WrongArgumentsError(AlbertError, TypeError):
    pass


class Flag:
    """Stands in a field's `Annotated` type. `decided` says how the command finds a value that is None.

    `name` is for a flag that is not named as its field; without hyphens it makes a positional argument. `group` is its
    heading in the help. With `several`, it takes one value or a list. Other keywords go to argparse.
    """

    def __init__(self, help: str = "", decided: str = "", *, name: str = "", group: str = "", **keywords: Any) -> None:
        self.help, self.decided, self.name, self.group = help, decided, name, group
        self.choices: tuple[str, ...] = keywords.pop("choices", ())
        self.several: bool = keywords.pop("several", False)
        self.keywords = keywords


class Option(NamedTuple):
    name: str
    hint: Any
    default: Any
    flag: Flag

    @property
    def flag_name(self) -> str:
        return self.flag.name or "--" + self.name.replace("_", "-")

    def check(self, value: Any) -> None:
        wrong, classes = f"{self.flag_name} cannot be {value!r:.60}", classes_of(self.hint)
        if set(classes) <= {bool, int, float, types.NoneType}:
            try:
                msgspec.convert(value, self.hint)
            except (msgspec.ValidationError, UnicodeError) as error:
                raise WrongArgumentsError(f"{wrong}: {str(error).lower().replace('`', '')}") from None
        elif not isinstance(value, classes):  # msgspec knows no paths and no DataFrames
            raise WrongArgumentsError(wrong)
        if self.flag.choices and value is not None:
            require_choice(self.flag_name, value, self.flag.choices)


def classes_of(hint: Any) -> tuple[type, ...]:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return tuple(each for member in members for each in classes_of(member))
    return classes_of(members[0]) if origin is Annotated else (origin or hint,)


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for option in options_of(type(self)):
            if isinstance(value := getattr(self, option.name), np.generic):  # as from a grid of settings
                object.__setattr__(self, option.name, value := value.item())
            option.check(value)


def options_of(kind: type[Options]) -> list[Option]:
    """The class's own fields come first, and then those that it shares."""
    names = [name for base in kind.__mro__ for name in inspect.get_annotations(base)]
    fields = sorted(dataclasses.fields(kind), key=lambda field: names.index(field.name))
    return [Option(field.name, field.type, field.default, typing.get_args(field.type)[-1]) for field in fields]


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


Arguments = ParamSpec("Arguments")
Given = TypeVar("Given", bound=Options)
Result = TypeVar("Result")


def takes(kind: Callable[Arguments, Given]) -> Callable[[Callable[[Given], Result]], Callable[Arguments, Result]]:
    """Turns a function of an options object into one of its fields, for callers, mypy and `help` alike."""
    hints = typing.get_type_hints(kind)
    parameters = [each.replace(annotation=hints[name]) for name, each in inspect.signature(kind).parameters.items()]

    def decorate(run: Callable[[Given], Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(run).replace(parameters=parameters)

        @functools.wraps(run)
        def command(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            for name in kwargs.keys() - signature.parameters:
                raise WrongArgumentsError(f"{run.__name__} has no option {name!r}{did_you_mean(name, hints)}")
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise WrongArgumentsError(f"{run.__name__}: {error}") from None
            return run(kind(*args, **kwargs))

        vars(command)["__signature__"] = signature
        return command

    return decorate
