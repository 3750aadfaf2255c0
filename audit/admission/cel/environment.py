"""The functions that an expression may call."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from cel_expr_python import cel

_EXTENSIONS = """
extensions: [{name: optional}, {name: strings, version: 2}, {name: sets}, {name: two-var-comprehensions},
             {name: bindings}, {name: lists}]
"""
_IN_THE_LIBRARY = """
    size matches contains startsWith endsWith int uint double string bytes bool dyn type duration timestamp
    getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds getMilliseconds
    optional.of optional.ofNonZeroValue optional.none optional.unwrap unwrapOpt value hasValue or orValue first last
    charAt indexOf lastIndexOf lowerAscii upperAscii replace split substring trim join format strings.quote
    sets.contains sets.equivalent sets.intersects lists.range slice flatten sort distinct reverse sum min max
"""
_TYPES = {"text": "STRING", "int": "INT", "bool": "BOOL", "list": "LIST", "map": "MAP", "any": "DYN"}

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)
_overloads: dict[str, list[cel.Overload]] = defaultdict(list)


def function(*signatures: str) -> Callable[[F], F]:
    """Declares `name(text, int)` or, for a method, `text.name(int)`. An exception becomes the call's error.

    Such an error may be stored, so it must not quote an argument. A quantity, a URL and the like travel as maps.
    """

    def declare(implementation: F) -> F:
        for signature in signatures:
            name, _, rest = signature.rstrip(")").partition("(")
            receiver, _, method = name.partition(".")
            is_method = receiver in _TYPES
            written = [receiver] * is_method + rest.replace(",", " ").split()
            parameters = [getattr(cel.Type, _TYPES[one]) for one in written]
            overload = cel.Overload(f"k8s {signature}", cel.Type.DYN, parameters, is_method, implementation)
            _overloads[method if is_method else name].append(overload)
        return implementation

    return declare


def succeeds(parse: Function, *arguments: object) -> bool:
    try:
        parse(*arguments)
    except ValueError:
        return False
    return True


@cache
def environment() -> cel.Env:
    from audit.admission.cel import collections, formats, networks, ordered, urls  # noqa: F401 - they declare functions

    functions = [cel.FunctionDecl(name, overloads) for name, overloads in _overloads.items()]
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(_EXTENSIONS), extensions=[cel.CelExtension("kubernetes", functions)]
    )


@cache
def known_functions() -> frozenset[str]:
    environment()
    return frozenset({*_IN_THE_LIBRARY.split(), *_overloads})
