"""What project code mentions, from which follows whether it can read something unseen."""

from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, ModuleType

from pytest_mlexp.fingerprint.bytecode import CodeSummary
from pytest_mlexp.fingerprint.libraries import unseen_readers
from pytest_mlexp.fingerprint.origins import OWN, Library, library_of_module, library_to_import

_DECLARATION = {OWN, "reads"}


class Mentioned:
    """The libraries, modules, attributes and strings that one object's project code names.

    Compiled code can open files without Python noticing. Naming such code is taken as using it,
    except in a function that declares its inputs with `reads`.
    """

    def __init__(self) -> None:
        self.extensions: set[str] = set()  # the project's own compiled modules
        self._declared: set[Library | str] = set()  # by functions that have a `reads` block
        self._undeclared: set[Library | str] = set()
        self._held: set[Library | str] = set()  # anywhere, in parameters and constants too

    @property
    def everything(self) -> set[Library | str]:
        return self._declared | self._undeclared | self._held

    def add(self, function: CodeSummary, values: Iterable[object]) -> None:
        """Note a function, with the values of the globals and closure variables that it names."""
        found: set[Library | str] = {*function.attributes, *function.texts}
        found.update(*map(_mentions_of, values))
        for statement in function.imports:
            top = statement.module.partition(".")[0]
            if not statement.level and (library := library_to_import(top)):
                found |= {library, *statement.module.split(".")}
        (self._declared if found >= _DECLARATION else self._undeclared).update(found)

    def hold(self, value: object) -> None:
        # A library's estimator is given its files through parameters and X, which are in the key.
        if not (isinstance(value, type) and hasattr(value, "get_params")):
            self._held |= _mentions_of(value)

    def unseen_readers(self) -> set[str]:
        """Name what can read files unseen, unless the functions that use it declare its inputs."""
        if self._declared:  # there is no telling where the rest is called
            return set(unseen_readers(self._undeclared, self.everything))
        return {*unseen_readers(self.everything, self.everything), *self.extensions}


def _mentions_of(value: object) -> set[Library | str]:
    is_code = isinstance(value, type | ModuleType | FunctionType | BuiltinFunctionType)
    definition = value if is_code else type(value)
    name = str(getattr(definition, "__name__", ""))
    module = name if isinstance(value, ModuleType) else str(definition.__module__)
    library = library_of_module(module)
    return {library, name, *module.split(".")} if library else set()
