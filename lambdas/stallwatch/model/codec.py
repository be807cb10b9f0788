"""Turns dataclasses into JSON values and back. Fields at their default are left out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass
from enum import Enum, EnumMeta
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

# Field metadata. An inline dataclass has its fields stored beside its owner's.
INLINE = {"inline": True}
STORED_AS = "stored_as"
_OTHER = "other_fields"


@dataclass(frozen=True, kw_only=True)
class Stored:
    """Keeps what it has no field for, and writes that back, so that a rolled-back release loses nothing."""

    other_fields: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)


def encode(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if is_dataclass(value):
        return _encode_fields(value)
    if isinstance(value, Mapping):
        return {str(key): encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    return value


def decode(kind: type[T], value: Any) -> T:
    hint: Any = kind
    decoded: T = _decoder(hint)(value)
    return decoded


@cache
def stored_names(kind: type) -> frozenset[str]:
    inline = (stored_names(hint) for item, _, hint in _fields(kind) if item.metadata == INLINE)
    return frozenset(name for item, name, _ in _fields(kind) if item.metadata != INLINE).union(*inline)


@cache
def _fields(kind: type) -> list[tuple[Field[Any], str, Any]]:
    """Each field, with its stored name and its type."""
    hints = get_type_hints(kind)
    own = (item for item in fields(kind) if item.name != _OTHER)
    return [(item, item.metadata.get(STORED_AS, item.name), hints[item.name]) for item in own]


def _encode_fields(value: Any) -> dict[str, Any]:
    kind: type = type(value)
    encoded = dict(getattr(value, _OTHER, {}))
    for item, name, _ in _fields(kind):
        held = getattr(value, item.name)
        if item.metadata == INLINE:
            encoded |= encode(held)
        elif name in encoded:
            encoded[name] = encoded[name] | encode(held)
        elif held != item.default:
            encoded[name] = encode(held)
    return encoded


@cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    """The function that decodes this type. Looking into types is slow, so it is done once."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return _decoder(next(option for option in arguments if option is not NoneType))
    if origin is tuple:
        return lambda value: value if value is None else tuple(map(_decoder(arguments[0]), value))
    if origin in (Mapping, dict):
        of_key, of_item = map(_decoder, arguments)
        return lambda value: value if value is None else {of_key(key): of_item(item) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        return lambda value: value if value is None else _decode_fields(kind, value)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return lambda value: value if value is None else kind(value)
    return lambda value: value


def _decode_fields(kind: type, stored: Mapping[str, Any]) -> Any:
    given: dict[str, Any] = {}
    names = stored_names(kind)
    others = {name: held for name, held in stored.items() if name not in names}
    for item, name, hint in _fields(kind):
        if item.metadata == INLINE:
            given[item.name] = _decoder(hint)({key: stored[key] for key in stored_names(hint) & stored.keys()})
        elif name in stored:
            held = stored[name]
            if isinstance(held, dict) and (unknown := _unknown_entries(hint, held)):
                others[name], held = unknown, {key: held[key] for key in held if key not in unknown}
            given[item.name] = _decoder(hint)(held)
    return kind(**given, other_fields=others) if issubclass(kind, Stored) else kind(**given)


def _unknown_entries(hint: Any, held: Any) -> dict[str, Any]:
    """Of a mapping keyed by an enum, the entries of members that a later release added."""
    if get_origin(hint) is not Mapping or not isinstance(keys := get_args(hint)[0], EnumMeta):
        return {}
    return {key: entry for key, entry in held.items() if key not in keys.__members__.values()}
