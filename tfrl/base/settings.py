"""Declares a setting, and reads its value as a program passes it or a person types it."""

import dataclasses
import functools
import json
import math
import numbers
import operator
import os
import types
import typing
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, ClassVar, Literal, Self

from tfrl.base.errors import UsageError, suggestion

LARGEST_INTEGER = 2**63 - 1
_LIMITS: dict[str, Callable[[Any, Any], bool]] = {
    "at least": operator.ge,
    "above": operator.gt,
    "at most": operator.le,
}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def setting(
    default: Any,
    help: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    may_change: bool = False,
    of_network: bool = False,
) -> Any:
    """A field of a `Settings` class.

    Args:
        default: Its value, unless a preset or the user gives another.
        help: What `--help` says of it.
        at_least: The least value allowed.
        above: A bound that the value must exceed.
        at_most: The greatest value allowed.
        may_change: Lets a resumed run take another value.
        of_network: Marks one that gives weights their meaning, so that `init_from` needs the same.
    """
    limits = {"at least": at_least, "above": above, "at most": at_most}
    metadata = {
        "help": help,
        "limits": {words: limit for words, limit in limits.items() if limit is not None},
        "may_change": may_change,
        "of_network": of_network,
    }
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Converts and checks its fields when it is made."""

    positional: ClassVar[str | None] = None
    """The list that takes an app's arguments that are not flags."""

    def __post_init__(self) -> None:
        for field in self.fields():
            object.__setattr__(self, field.name, parse(field, getattr(self, field.name)))
        self.check()

    def check(self) -> None:
        """Refuses values that are fine alone but not together."""

    @classmethod
    @functools.cache
    def fields(cls) -> tuple[dataclasses.Field[Any], ...]:
        if any(isinstance(x, dataclasses.Field) for x in vars(cls).values()):
            raise UsageError(f"{cls.__name__} needs @dataclasses.dataclass(frozen=True).")
        hints = typing.get_type_hints(cls)  # annotations may be text
        for field in (fields := dataclasses.fields(cls)):
            if "help" not in field.metadata:
                raise UsageError(f"Declare {field.name} with tfrl.setting(default, help).")
            field.type = hints[field.name]
        return fields

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in cls.fields()]

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {field.name: default_of(field) for field in cls.fields()}

    @classmethod
    def earlier_values(cls) -> dict[str, Any]:
        """For each setting that a saved run may lack: the value that gives its old behaviour."""
        return {x.name: x.metadata["earlier"] for x in cls.fields() if "earlier" in x.metadata}

    def ours(self, name: str) -> Any:
        """A setting that was added to a base, unless a user's class has one of the same name."""
        fields = (vars(kind).get("__dataclass_fields__", {}) for kind in type(self).__mro__)
        newest, *older = (each[name] for each in fields if name in each)
        return (
            getattr(self, name) if "earlier" in newest.metadata else older[-1].metadata["earlier"]
        )

    @classmethod
    def is_ours(cls, name: str) -> bool:
        """Whether it has this added setting, and not a user's of the same name."""
        return name in cls.names() and "earlier" in cls.__dataclass_fields__[name].metadata

    @classmethod
    def picked_from(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{name: values[name] for name in cls.names() if name in values})

    @classmethod
    def refuse_unknown(cls, values: Mapping[str, Any], owner: str) -> None:
        for name in values:
            if name not in cls.names():
                raise UsageError(f"{owner} has no setting {name}.{suggestion(name, cls.names())}")

    @classmethod
    def refuse_changes(
        cls, saved: Mapping[str, Any], given: Mapping[str, Any], prefix: str = ""
    ) -> None:
        """Refuses, by name, a setting that a resumed run cannot take another value of."""
        for field in cls.fields():
            name = field.name
            if name in saved and name in given and not field.metadata["may_change"]:
                was, now = parse(field, saved[name]), parse(field, given[name])
                if was != now:
                    raise UsageError(
                        f"{prefix}{name} cannot change on resume: the run has {was!r}, not {now!r}."
                    )

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(dataclasses.asdict(self)))


def inherited(parent: type[Settings], name: str, default: Any) -> Any:
    """A setting of `parent`, with another default."""
    metadata = parent.__dataclass_fields__[name].metadata
    return dataclasses.field(default=default, metadata=metadata)


def tidied(field: Any, tidy: Callable[[Any], Any]) -> Any:
    """A setting of text, which `tidy` gives its one spelling."""
    return _with(field, tidy=tidy)


def added(field: Any, earlier: Any) -> Any:
    """A setting that the first release lacked. Its runs open with the value `earlier`."""
    return _with(field, earlier=earlier)


def read_by(field: Any, read: Callable[[Any], Any]) -> Any:
    """A setting with a form of its own, whose flag may be repeated."""
    return _with(field, read=read)


def _with(field: Any, **metadata: Any) -> Any:
    field.metadata = {**field.metadata, **metadata}
    return field


def default_of(field: dataclasses.Field[Any]) -> Any:
    return field.default_factory() if callable(field.default_factory) else field.default


def parse(field: dataclasses.Field[Any], value: Any) -> Any:
    """The value of a field, from text or from a Python value."""
    if "read" in field.metadata:
        return field.metadata["read"](value)
    try:
        parsed = _convert(field.type, value)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{field.name} is not valid JSON: {error.msg} at character {error.pos + 1} of {value}"
            """ (write it as '{"key": "text", "switch": true}')."""
        ) from None
    except (ArithmeticError, KeyError, TypeError, ValueError):
        raise UsageError(f"{field.name} must be {describe(field.type)}, not {value!r}.") from None
    for item in parsed if isinstance(parsed, tuple) else [parsed]:
        if isinstance(item, int | float):
            check_limits(field.name, item, field.metadata.get("limits", {}))
    tidy = field.metadata.get("tidy")
    return tidy(parsed) if tidy and parsed else parsed


def checked(name: str, kind: Any, value: Any, **limits: Any) -> Any:
    """An argument of a public function, read by the rules of a setting."""
    field = setting(None, "", **limits)
    field.name, field.type = name, kind
    return parse(field, value)


def check_limits(name: str, value: float, limits: Mapping[str, float]) -> None:
    if not all(_LIMITS[words](value, limit) for words, limit in limits.items()):
        wanted = " and ".join(f"{words} {limit:,}" for words, limit in limits.items())
        raise UsageError(f"{name} must be {wanted}, not {value}.")


def describe(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return " or ".join(arguments)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(describe(option) for option in arguments)
    if origin is tuple:
        return f"a list with commas between its items, each {describe(arguments[0])}"
    return {
        bool: "true or false",
        int: "a whole number",
        float: "a finite number",
        str: "text",
        dict: "a JSON object",
        types.NoneType: "none",
    }[origin or kind]


def _convert(kind: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif isinstance(value, str):
        value = value.strip()
    if origin in (typing.Union, types.UnionType):
        return _convert_union(arguments, value)
    if origin is Literal:
        return {option: option for option in arguments}[str(value).lower()]
    if origin is tuple:
        if isinstance(value, str):
            is_bare = arguments[0] is str and not value.startswith(("[", "("))  # as in "Flow (%)"
            text = value if is_bare else value.strip("[]()")
            value = [item for item in text.split(",") if item.strip()]
        items = [value] if isinstance(value, numbers.Number) else value
        return tuple(_convert(arguments[0], item) for item in items)
    if origin is dict:
        return _expect(dict, json.loads(value or "{}") if isinstance(value, str) else value)
    if kind is bool:
        return _TRUTH[str(value).lower()]
    if kind is str:
        return _expect(str, value)
    if isinstance(value, bool):
        raise TypeError
    return _integer(value) if kind is int else _finite(value)


def _convert_union(options: tuple[Any, ...], value: Any) -> Any:
    # A folder may be called "none".
    words_for_none = ("",) if str in options else ("", "none")
    is_none = value is None or (isinstance(value, str) and value.lower() in words_for_none)
    if is_none and types.NoneType in options:
        return None
    *others, last = (option for option in options if option is not types.NoneType)
    for option in others:
        try:
            return _convert(option, value)
        except (ArithmeticError, KeyError, TypeError, ValueError):
            continue
    return _convert(last, value)


def _integer(value: Any) -> int:
    number = Decimal(str(value))
    if abs(number) > LARGEST_INTEGER or number != number.to_integral_value():
        raise ValueError
    return int(number)


def _finite(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError
    return number


def _expect(kind: type, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError
    return value
