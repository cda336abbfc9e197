"""Refusals of an unknown argument, value or name. Where it is one of the `habits`, they give glmlite's way."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

from glmlite import habits
from glmlite.errors import GlmliteError, listing, suggestion

P = ParamSpec("P")

T = TypeVar("T")


class ArgumentError(GlmliteError, TypeError):
    """An argument that the function does not take."""


def require_choice(option: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value of `option` that is not among `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        ours = habits.ways(habits.VALUES, f"{option}={value}")
        offered = f" For that, use {ours[0]}." if ours and _is_on_offer(ours[0], option, choices) else ""
        raise GlmliteError(f"{option}={value!r} is not known. Use one of {', '.join(map(repr, choices))}.{offered}")


def _is_on_offer(way: str, option: str, choices: Sequence[object]) -> bool:
    return not way.startswith(option) or any(way.startswith(f"{option}={choice!r}") for choice in choices)


def require_arguments(function: str, given: Iterable[str], taken: Collection[str]) -> None:
    """Refuse a keyword that is not `taken`, naming ours for it."""
    if (name := next((name for name in given if name not in taken), None)) is None:
        return
    advice = [f" {way}" for way in habits.ways(habits.OF_ONE_FUNCTION, f"{function}:{name}")]
    advice += [f" Use {way}." for way in habits.ways(habits.ARGUMENTS, name) if way.partition("=")[0] in taken]
    advice += [f" {way}" for way in habits.ways(habits.ELSEWHERE, name)]
    hint = advice[0] if advice else suggestion(name.replace(".", "_"), taken)
    raise ArgumentError(
        f"{function} has no argument {name!r}.{hint} It takes {listing(taken, 20, quote=False) or 'none'}."
    )


def knows_habits(function: Callable[P, T]) -> Callable[P, T]:
    """Have a public function refuse an unknown keyword through `require_arguments`."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    taken = dict.fromkeys(name for name in names if name != "self").keys()
    title = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        if keywords and not keywords.keys() <= taken:
            require_arguments(title, keywords, taken)
        return function(*arguments, **keywords)

    return checked


def way_for(name: str, own: Iterable[str], elsewhere: Mapping[str, str]) -> str:
    """A sentence on a name that is not among an object's `own`. `elsewhere` spells those that another object has."""
    ours = [*habits.ways(habits.MEMBERS, name), *habits.ways(habits.FUNCTIONS, name), *habits.ways(elsewhere, name)]
    return f" Use {ours[0]}." if ours else suggestion(name, (each for each in own if not each.startswith("_")))
