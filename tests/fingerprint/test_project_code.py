"""Each case is a project in which <N> decides what `subject` does, and <U> does not."""

import json
import subprocess
import sys
from unittest import mock

import cloudpickle
import pytest

from pytest_mlexp.fingerprint import describe_changes, fingerprint

HELPER = {"helper.py": "def used(): return <N>\ndef unused(): return <U>"}
PACKAGE = {"pkg/__init__.py": "", "pkg/sub.py": HELPER["helper.py"]}

CASES = {
    "body": "def subject(): return <N>",
    "constant": "K = <N>\nOTHER = <U>\ndef subject(): return K",
    "nested constant": "K = {'a': [1, {<N>, 'x', 'y'}]}\ndef subject(): return K",
    "default": "def subject(k=<N>): return k",
    "keyword default": "def subject(*, k=<N>): return k",
    "keyword name": "def subject(): return dict(k<N>=0)",
    "closure": "def make(k): return lambda: k\nsubject = make(<N>)",
    "inner function": "K = <N>\ndef subject(): return [(lambda: K)() for _ in 'a']",
    "function attribute": "def subject(): return subject.k\nsubject.k = <N>",
    "recursion": "def a(n): return n and b(0)\ndef b(n): return a(n) + <N>\nsubject = lambda: a(1)",
    "which lambda": "f = [lambda: 1, lambda: 2]\nK = [*f, f[<N> - 1]]\nsubject = lambda: K[2]()",
    "class attribute": "class A:\n k = <N>\n def __call__(self): return self.k\nsubject = A()",
    "base class": "class A:\n def __call__(self): return <N>\nclass B(A): pass\nsubject = B()",
    "property": "class A:\n k = property(lambda self: <N>)\nsubject = lambda: A().k",
    "static method": "class A:\n @staticmethod\n def k(): return <N>\nsubject = lambda: A.k()",
    "bound method": "class A:\n def get(self): return self.k\na = A()\na.k = <N>\nsubject = a.get",
    "slots": "class A:\n __slots__ = ('k',)\na = A()\na.k = <N>\nsubject = lambda: a.k",
    "dict subclass": "class A(dict): pass\na = A(k=<N>)\nsubject = lambda: a['k']",
    "dataclass": """
        @dataclasses.dataclass(frozen=True)
        class A:
            k: int = <N>
            j: list = dataclasses.field(default_factory=list)
        def subject(): return A().k""",
    "named tuple": "class A(typing.NamedTuple):\n k: int = <N>\nsubject = lambda: A()",
    "enum": "class A(enum.Flag):\n X = <N>\n Y = 4\nsubject = lambda: A.X | A.Y",
    "abstract class": """
        import abc
        class A(abc.ABC):
            def k(self): return <N>
        def subject(): return isinstance(1, A), A().k()""",
    "transformer": """
        class A(TransformerMixin, BaseEstimator):
            def fit(self, X, y=None, sample_weight=None): return self
            def transform(self, X): return X * <N>
        def subject(): return A().fit_transform(np.ones((2, 2))), repr(A())""",
    "partial": "subject = functools.partial(round, 1.234, <N>)\nsubject = lambda f=subject: f()",
    "lru_cache": "@functools.lru_cache\ndef f(): return <N>\nsubject = lambda: f",
    "filled cache": """
        state = [<N>]
        @functools.cache
        def f(): return state.pop()
        f()
        def subject(): return f()""",
    "filled bounded cache": """
        state = [<N>, 5]
        @functools.lru_cache(4)
        def f(x): return state.pop()
        f(0), f(1)
        def subject(): return f(1)""",
    "decorator": """
        def twice(f): return functools.wraps(f)(lambda: f() * <N>)
        subject = twice(np.ones(1).sum)""",
    "context manager": """
        import contextlib
        @contextlib.contextmanager
        def f(): yield <N>
        def subject():
            with f() as k: return k""",
    "single dispatch": """
        @functools.singledispatch
        def f(x): return 0
        f.register(int, lambda x: <N>)
        def subject(): return f(1)""",
    "vectorize": "f = np.vectorize(lambda x: x + <N>)\ndef subject(): return f",
    "regex": "R = re.compile('a{<N>}')\ndef subject(): return R.match('a')",
    "path": "P = Path(__file__).parent / 'x<N>'\nS = str(P)\ndef subject(): return P, S, __file__",
    "logger and lock": """
        log, lock, out = logging.getLogger(__name__), threading.Lock(), sys.stderr
        def subject():
            with lock: log.debug('%s', out)
            return <N>""",
    "warning": """
        import warnings
        def subject():
            with warnings.catch_warnings(record=True): warnings.warn('careful')
            return <N>""",
    "global generators": """
        from random import random as draw
        from numpy.random import rand
        def subject(): return draw() + rand() + np.random.rand() + random.random() + <N>""",
    "generator": "G = np.random.default_rng(<N>)\ndef subject(): return G",
    "random state": "G = np.random.RandomState(<N>)\ndef subject(): return G",
    "distribution": "from scipy import stats\nD = stats.norm(<N>)\ndef subject(): return D.mean()",
    "array": "A = np.zeros(5000)\nA[2500] = <N>\ndef subject(): return A.sum()",
    "array of functions": "A = np.array([lambda: <N>])\ndef subject(): return A[0]()",
    "frame": "F = pd.DataFrame({'a': [<N>], 'b': ['x']})\ndef subject(): return F.a.sum()",
    "frame index": "F = pd.Series([0], index=[<N>])\ndef subject(): return F.idxmax()",
    "query": "K = <N>\ndef subject(): return pd.DataFrame({'a': [1]}).query('a > @K')",
    "sparse": "from scipy import sparse\nS = sparse.eye(3).tocsr() * <N>\nsubject = lambda: S",
    "library function": "f = [np.sin, np.cos][<N> - 1]\ndef subject(): return f(1)",
    "file read at import": (
        "K = json.loads(Path('k.json').read_text())\ndef subject(): return K",
        {"k.json": "<N>"},
    ),
    "module": ("import helper\ndef subject(): return helper.used()", HELPER),
    "imported name": ("from helper import used\ndef subject(): return used()", HELPER),
    "import inside": ("def subject():\n import helper\n return helper.used()", HELPER),
    "name inside": ("def subject():\n from helper import unused, used\n return used()", HELPER),
    "import for a lambda": ("def subject():\n import helper\n return lambda: helper.used", HELPER),
    "submodule inside": ("def subject():\n import pkg.sub\n return pkg.sub.used()", PACKAGE),
    "alias inside": ("def subject():\n import pkg.sub as s\n return s.used()", PACKAGE),
    "from package inside": ("def subject():\n from pkg import sub\n return sub.used()", PACKAGE),
    "relative import inside": (
        "from pkg import subject",
        PACKAGE | {"pkg/__init__.py": "def subject():\n from .sub import used\n return used()"},
    ),
    "namespace package": (
        "def subject():\n from pkg import sub\n return sub.used()",
        {"pkg/sub.py": HELPER["helper.py"]},
    ),
    "library inside": "def subject():\n import colorsys\n return colorsys.ONE_THIRD + <N>",
    "missing import": "def subject():\n try: import not_there\n except ImportError: return <N>",
    "getattr": (
        "import helper\ndef subject(): return getattr(helper, 'us' + 'ed')()",
        {"helper.py": "def used(): return <N>"},
    ),
    "module getattr": (
        "import helper\ndef subject(): return helper.k",
        {"helper.py": "def __getattr__(name):\n if name == 'k': return <N>\n raise AttributeError"},
    ),
    "globals": (
        "from helper import subject",
        {"helper.py": "K = <N>\ndef subject(): return globals()['K']"},
    ),
}


def project(name, number=1, unrelated=1):
    model, files = (CASES[name], {}) if isinstance(CASES[name], str) else CASES[name]

    def fill(text):
        return text.replace("<N>", str(number)).replace("<U>", str(unrelated))

    return fill(model), {file: fill(text) for file, text in files.items()}


@pytest.mark.parametrize("name", CASES)
def test_the_key_follows_the_code_that_is_reached_and_nothing_else(checkout, name):
    subject = checkout(*project(name)).subject
    first = fingerprint(subject)
    subject()
    after_use = fingerprint(subject)
    moved = fingerprint(checkout(*project(name, unrelated=2)).subject)
    edited = fingerprint(checkout(*project(name, number=2)).subject)

    assert first.obstacle is None
    assert first.modules
    assert after_use == first
    assert moved == first
    assert edited.key != first.key


ROUND_TRIP = """
import json, os, pickle, sys
from pytest_mlexp.fingerprint import fingerprint, set_root
keys = {}
for name, (folder, data) in pickle.load(sys.stdin.buffer).items():
    for module in ("model", "helper", "pkg", "pkg.sub"):
        sys.modules.pop(module, None)
    sys.path[0] = folder
    os.chdir(folder)
    import model
    keys[name] = fingerprint(pickle.loads(data)).key
print(json.dumps(keys))
"""


def test_keys_survive_a_journey_to_another_process(checkout, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "77")
    parcels, expected = {}, {}
    # A pickled copy of a global generator is no longer the global one, so its key must differ.
    for name in CASES.keys() - {"distribution"}:
        model = checkout(*project(name))
        expected[name] = fingerprint(model.subject).key
        parcels[name] = sys.path[0], cloudpickle.dumps(model.subject)
        # By value, these cannot be pickled or arrive as something else.
        if name not in (
            "logger and lock",
            "global generators",
            "single dispatch",
            "slots",
            "query",
        ):
            cloudpickle.register_pickle_by_value(model)
            parcels[f"{name}, by value"] = sys.path[0], cloudpickle.dumps(model.subject)
            expected[f"{name}, by value"] = expected[name]
            cloudpickle.unregister_pickle_by_value(model)

    output = subprocess.check_output(
        [sys.executable, "-Bc", ROUND_TRIP], input=cloudpickle.dumps(parcels)
    )

    assert json.loads(output) == expected


@pytest.mark.parametrize(
    "definition",
    [
        "@dataclasses.dataclass\nclass A:\n size: int = 1\n def f(self) -> int: return self.size",
        "class A(typing.NamedTuple):\n size: int = 1",
        "def A():\n class B:\n  size: int = 1\n return B",
    ],
)
def test_annotated_classes_keep_their_key_when_moved_or_inspected(checkout, definition):
    before = fingerprint(checkout(definition).A)
    moved = checkout(f"# A remark.\n\n{definition}")
    assert before.key is not None
    assert fingerprint(moved.A) == before
    moved.typing.get_type_hints(moved.A)
    assert fingerprint(moved.A) == before


def test_comments_docstrings_and_layout_are_not_in_the_key(checkout):
    terse = """
        class A:
            def f(self, x, y):
                class B: pass
                for i in x:
                    if i and y: continue
                    try: y = g(i, y)
                    except KeyError: pass
                return (y, B) if x else None
        def g(a, b): return a + b
        """
    airy = '''
        def g(a, b):
            """Add."""
            return (
                a  # the first
                + b
            )

        class A:
            """A class."""

            def f(self, x, y):
                """A method."""
                class B:
                    """Inner."""
                for i in x:
                    if (
                        i
                        and y
                    ):
                        continue
                    try:
                        y = g(
                            i,
                            y,
                        )
                    except KeyError:
                        pass
                return (
                    (y, B)
                    if x
                    else None
                )
        '''
    assert fingerprint(checkout(terse).A()) == fingerprint(checkout(airy).A())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return 1", "return 1.0"),
        ("return 0.0", "return -0.0"),
        ("return a < b", "return a <= b"),
        ("return a - b", "return b - a"),
        ("return 1 if a else 2", "return 1 if not a else 2"),
        ("return 1 if a is None else 2", "return 1 if a is not None else 2"),
        ("if a:\n  a()\n  b()", "if a:\n  a()\n b()"),
        ("for _ in a:\n  if b: break\n  a()", "for _ in a:\n  if b: continue\n  a()"),
        ("a()\n try: b()\n except: pass", "try: a(); b()\n except: pass"),
        ("a(); a()", "a(); a(); a()"),
        ("return f'{a!r}'", "return f'{a!s}'"),
        ("while True: pass", "pass"),
    ],
)
def test_small_edits_change_the_key(checkout, before, after):
    keys = {fingerprint(checkout(f"def f(a, b):\n {body}").f).key for body in (before, after)}
    assert len(keys - {None}) == 2


def test_the_key_is_of_the_running_code_and_not_of_the_file(checkout):
    model = checkout("def f(): return 1")
    with open(model.__file__, "a") as file:
        file.write("\ndef f(): return 2")
    assert fingerprint(model.f).key == fingerprint(checkout("def f(): return 1").f).key


def checked(x):
    assert x > 0, "positive"
    return x


def test_assertion_rewriting_is_not_in_the_key(checkout):
    plain = checkout("def checked(x):\n assert x > 0, 'positive'\n return x").checked
    other = checkout("def checked(x):\n assert x > 1, 'positive'\n return x").checked

    assert "@pytest_ar" in checked.__code__.co_names
    assert fingerprint(checked).key == fingerprint(plain).key != fingerprint(other).key


def test_a_monkeypatch_counts_while_it_lasts(checkout, monkeypatch):
    model = checkout(*project("module"))
    before = fingerprint(model.subject)
    with monkeypatch.context() as patch:
        patch.setattr(model.helper, "used", lambda: 5)
        patched = fingerprint(model.subject)

    assert patched.key != before.key
    assert fingerprint(model.subject) == before


def test_the_ingredients_name_the_edited_helper_alone(checkout):
    source = "from pkg.sub import used\nclass A:\n def fit(self): return used()"
    old, new = (
        fingerprint(checkout(source, PACKAGE | {"pkg/sub.py": f"def used(): return {n}"}).A())
        for n in (1, 2)
    )
    assert describe_changes(old.ingredients, new.ingredients) == ["pkg/sub.py (used)"]
    assert old.modules == {"model", "pkg.sub"}


@pytest.mark.parametrize(
    ("source", "obstacle"),
    [
        ("def f(name): return importlib.import_module(name)", "import_module"),
        (
            "def f(name):\n from importlib import import_module as m\n return m(name)",
            "import_module",
        ),
        ("def f(name): return sys.modules[name]", "sys.modules"),
        ("def f(): return BaseEstimator.__subclasses__()", "__subclasses__"),
        ("def f(text): return eval(text)", "eval"),
        ("G = (x for x in 'ab')\ndef f(): return next(G)", "generator"),
        ("U = np.frompyfunc(abs, 1, 1)\ndef f(): return U", "frompyfunc"),
        ("K = []\nfor _ in range(5000): K = [K]\ndef f(): return K", "RecursionError"),
    ],
)
def test_what_cannot_be_followed_has_no_key(checkout, source, obstacle):
    result = fingerprint(checkout(source).f)
    assert result.key is None
    assert obstacle in result.obstacle


@pytest.mark.parametrize("autospec", [None, True])
def test_a_mock_has_no_key(checkout, autospec):
    model = checkout(*project("module"))
    with mock.patch.object(model.helper, "used", autospec=autospec):
        assert "mock" in fingerprint(model.subject).obstacle


def test_code_without_a_file_is_project_code():
    def cell(source):
        namespace = {"__name__": "__main__"}
        exec(source, namespace)
        return fingerprint(namespace["f"])

    assert cell("K = 1\nf = lambda: K").modules == {"__main__"}
    assert cell("K = 1\nf = lambda: K").key != cell("K = 2\nf = lambda: K").key
