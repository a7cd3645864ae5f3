"""The ways in which a library takes a fit to project code that the bytecode does not name."""

import inspect
import re
import sys
import typing
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_mlexp.fingerprint.libraries import FAMILIAR, FORMULA_LIBRARIES, Mentions
from pytest_mlexp.fingerprint.origins import Library, versions
from pytest_mlexp.fingerprint.patches import is_foreign

_EXTENSIBLE = {
    "pandas": ("DataFrame", "Index", "Series"),
    "polars": ("DataFrame", "Expr", "LazyFrame", "Series"),
    "xarray": ("DataArray", "Dataset"),
}
_ANNOTATION_READERS = {
    "__annotations__",
    "__dataclass_fields__",
    "annotation",
    "fields",
    "get_annotations",
    "get_type_hints",
    "return_annotation",
}
# From Python 3.14, an annotation may name what does not exist. Format 3 leaves that unevaluated.
_LENIENT: dict[str, Any] = {"format": 3} if sys.version_info >= (3, 14) else {}


def accessors(mentions: Mentions) -> Iterator[object]:
    """Yield what the project has added to tables, under the names that its code mentions."""
    for module, classes in _EXTENSIBLE.items():
        for cls in filter(None, (getattr(sys.modules.get(module), n, None) for n in classes)):
            for name in sorted(vars(cls).keys() & mentions):
                if is_foreign(value := getattr(cls, name, None)):
                    yield value


def formula_words(libraries: Iterable[Library], texts: Iterable[object]) -> set[str]:
    """Return the words that a formula could look up, if one of the libraries evaluates formulas."""
    has_formulas = any(FORMULA_LIBRARIES & versions(library).keys() for library in libraries)
    return words_in(texts) if has_formulas else set()


def words_in(values: Iterable[object]) -> set[str]:
    return {word for text in values if isinstance(text, str) for word in re.findall(r"\w+", text)}


def reads_annotations(mentions: Mentions) -> bool:
    unfamiliar = any(isinstance(each, Library) and each.name not in FAMILIAR for each in mentions)
    return unfamiliar or not mentions.isdisjoint(_ANNOTATION_READERS)


def hints(definition: Any) -> Iterator[object]:
    """Yield the classes, strings and values that make up a class's or function's annotations."""
    pending = list(inspect.get_annotations(definition, **_LENIENT).values())
    for hint in pending:
        if origin := typing.get_origin(hint):
            pending += [origin, *typing.get_args(hint)]
        elif isinstance(hint, list):
            pending += hint
        elif type(hint).__module__ in ("typing", "annotationlib"):
            yield getattr(hint, "__forward_arg__", None) or repr(hint)
        else:
            yield hint
