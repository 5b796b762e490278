"""Validate a JSON request body against the type annotations of its endpoint function."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

import msgspec

from dld_core.base.errors import CuratorError


def decode_arguments(endpoint: Callable[..., Any], body: bytes | bytearray) -> dict[str, Any]:
    """Decode `body` into keyword arguments for `endpoint`. Raises CuratorError if it does not match the signature."""
    try:
        request = msgspec.json.decode(body, type=_build_request_type(endpoint))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CuratorError(f"The request is malformed ({error}). Reload the page.") from None
    return msgspec.structs.asdict(request)


@cache
def _build_request_type(endpoint: Callable[..., Any]) -> type[msgspec.Struct]:
    """Define a struct with a field for each parameter of `endpoint` except the first, which is the workspace."""
    type_hints = get_type_hints(endpoint, include_extras=True)
    _, *parameters = inspect.signature(endpoint).parameters.values()
    struct_fields = []
    for parameter in parameters:
        default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
        struct_fields.append((parameter.name, type_hints[parameter.name], default))
    return msgspec.defstruct(endpoint.__name__, struct_fields, kw_only=True, forbid_unknown_fields=True)
