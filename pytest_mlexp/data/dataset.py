"""Datasets as users name them."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pytest_mlexp.data.cache import CACHE
from pytest_mlexp.data.formats.files import File
from pytest_mlexp.data.formats.layout import CsvOptions
from pytest_mlexp.data.formats.openml import OpenML
from pytest_mlexp.data.formats.roles import Roles
from pytest_mlexp.data.forms import ClassLabel, Features, SideColumns, Targets
from pytest_mlexp.data.guards.leaks import Allow, Leak, check_allow
from pytest_mlexp.data.sources import Bundled, BundledName, DataSource, Generated, InMemory
from pytest_mlexp.data.table import Loaded, Table, TaskKind
from pytest_mlexp.data.validation import Content, make_table
from pytest_mlexp.errors import DataError
from pytest_mlexp.hashing import digest, root_seed
from pytest_mlexp.secrecy import conceal

_MAX_NAME = 100


class Dataset:
    """A named learning problem.

    Parameters
    ----------
    X : array, DataFrame, Series, sparse matrix or list
        One item for each row. It is not copied, and later changes to it are noticed.
    y : array-like
        Class labels or numbers; a column for each target if there are several.
    name : str
        What results call it. Reuse goes by content, never by name.
    groups : array-like, optional
        Rows of one group stay on one side of every default split.
    sample_weight : array-like, optional
        Passed to each fit and each scorer.
    meta : DataFrame or mapping of names to columns, optional
        Side columns, for `Results.by` and `Results.explain`. They reach no learner and are in no
        fold's key, so adding one refits nothing.
    positive : label, optional
        The class that binary metrics treat as positive.
    task : {"classification", "regression"}, optional
        By default it follows from `y`.
    allow : str or list of str
        Guards to turn off for data that is meant so: "row_number", "target_in_features",
        "index_mismatch", "split_groups", "shuffled_dates" or "split_copies".

    Examples
    --------
    >>> Dataset([[0], [1]], ["no", "yes"], name="tiny", positive="yes").name
    'tiny'
    """

    def __init__(
        self,
        X: Features,
        y: Targets,
        *,
        name: str,
        groups: Targets | None = None,
        sample_weight: Targets | None = None,
        meta: SideColumns | None = None,
        positive: ClassLabel | None = None,
        task: TaskKind | None = None,
        allow: Allow = (),
    ) -> None:
        content = Content(X=X, y=y, groups=groups, sample_weight=sample_weight, meta=meta)
        self._define(InMemory(content), name, positive, task, allow)

    @classmethod
    def from_sklearn(
        cls,
        which: BundledName,
        *,
        name: str | None = None,
        positive: ClassLabel | None = None,
        task: TaskKind | None = None,
        allow: Allow = (),
    ) -> Dataset:
        """Use a dataset that comes with scikit-learn.

        Parameters
        ----------
        which : {"breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine"}
            The dataset.
        name : str, optional
            By default, `which`.
        positive, task, allow
            As for `Dataset`.

        Examples
        --------
        >>> Dataset.from_sklearn("iris").X.shape
        (150, 4)
        """
        return dataset_of(
            cls, Bundled(which), which if name is None else name, positive, task, allow
        )

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        target: str | Iterable[str] | None = None,
        drop: str | Iterable[str] = (),
        meta: str | Iterable[str] = (),
        groups: str | None = None,
        sample_weight: str | None = None,
        drop_missing_target: bool = False,
        name: str | None = None,
        positive: ClassLabel | None = None,
        task: TaskKind | None = None,
        encoding: str = "utf-8",
        missing: str | Iterable[str] = CsvOptions.missing,
        nominal: str | Iterable[str] = (),
        delimiter: str | None = None,
        decimal: Literal[".", ","] | None = None,
        header: bool | None = None,
        skip_lines: int | None = None,
        quoted: bool | None = None,
        sheet: str | None = None,
        allow: Allow = (),
    ) -> Dataset:
        """Use a CSV, TSV, Excel, ARFF or Parquet file, which is read when a test needs it.

        `X` is a DataFrame, with nominal columns as categories and missing cells as NaN.

        Parameters
        ----------
        path : str or path
            Its ending tells the format. A relative path starts from the working directory.
        target : str or list of str, optional
            The column or columns to predict. By default, the last that has no other role.
        drop : str or list of str
            Columns to leave out, such as identifiers.
        meta : str or list of str
            Side columns, for `Results.by` and `Results.explain`. They are no features.
        groups, sample_weight : str, optional
            The columns that hold these. They are no features.
        drop_missing_target : bool
            Leave out the rows that lack a target, which are otherwise an error.
        name : str, optional
            By default, the file's stem.
        encoding : str
            Of an ARFF, CSV or TSV file. These may be compressed, as in "rows.csv.gz".
        missing : str or list of str
            The CSV or Excel cells that mean "missing". Numbers are matched by value.
        nominal : str or list of str
            CSV or Excel columns to read as categories, whatever they look like.
        delimiter, decimal : str, optional
            A CSV file's separator and decimal mark, where the file leaves them in doubt.
        header : bool, optional
            Whether a CSV or Excel file names its columns. If not, they are "column_1" and so on.
        skip_lines : int, optional
            The number of lines above the table. By default, titles and comments are skipped.
        quoted : bool, optional
            Whether quotes enclose a CSV file's cells, or are ordinary characters.
        sheet : str, optional
            The name of the worksheet, if several hold a table.
        positive, task, allow
            As for `Dataset`.

        Examples
        --------
        >>> Dataset.from_file("loans.csv", target="default", drop="id").name
        'loans'
        """
        options = CsvOptions(
            missing=_names(missing),
            nominal=_names(nominal),
            delimiter=delimiter,
            decimal=decimal,
            header=header,
            skip_lines=skip_lines,
            quoted=quoted,
        )
        roles = Roles(
            targets=() if target is None else _names(target),
            drop=_names(drop),
            meta=_names(meta),
            groups=groups,
            sample_weight=sample_weight,
            drop_missing_target=drop_missing_target,
        )
        path = Path(path).expanduser().absolute()
        file = File(path=path, roles=roles, encoding=encoding, csv=options, sheet=sheet)
        name = file.unpacked.stem if name is None else name
        return dataset_of(cls, file, name, positive, task, allow)

    @classmethod
    def from_openml(
        cls,
        data_id: int,
        *,
        target: str | None = None,
        name: str | None = None,
        positive: ClassLabel | None = None,
        task: TaskKind | None = None,
        allow: Allow = (),
    ) -> Dataset:
        """Use an OpenML dataset, which scikit-learn downloads once.

        Parameters
        ----------
        data_id : int
            The dataset's number at OpenML, which fixes its version.
        target : str, optional
            The column to predict. By default, the one that OpenML names.
        name : str, optional
            By default, "openml-" and the number.
        positive, task, allow
            As for `Dataset`.

        Examples
        --------
        >>> Dataset.from_openml(61).name
        'openml-61'
        """
        name = f"openml-{data_id}" if name is None else name
        return dataset_of(cls, OpenML(data_id, target), name, positive, task, allow)

    @classmethod
    def from_function(
        cls,
        function: Callable[..., object],
        /,
        *,
        name: str | None = None,
        positive: ClassLabel | None = None,
        task: TaskKind | None = None,
        allow: Allow = (),
        **arguments: object,
    ) -> Dataset:
        """Use what a loader or a generator returns. It is called when a test needs the data.

        Parameters
        ----------
        function : callable
            It returns ``X, y``, or a dict of "data", "target" and optionally "groups",
            "sample_weight" and "meta".
        name : str, optional
            By default, the call is spelt out.
        positive, task, allow
            As for `Dataset`.
        **arguments
            Passed to `function`. A `random_state` that it accepts and was not given comes from
            the root seed and the call, so that different settings are independent draws.

        Examples
        --------
        >>> from sklearn.datasets import make_moons
        >>> Dataset.from_function(make_moons, noise=0.2).name
        'make_moons(noise=0.2)'
        """
        source = Generated(function, arguments)
        if name is None:
            name = source.call
            if len(name) > _MAX_NAME:
                name = f"{name[: _MAX_NAME - 12]}...{digest(name)[:8]})"
        return dataset_of(cls, source, name, positive, task, allow)

    def _define(
        self, source: DataSource, name: str, positive: Any, task: TaskKind | None, allow: Allow
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise DataError(f"A dataset's name must be a string that is not empty, not {name!r}.")
        self._source = source
        self._name = conceal(name)
        self._positive = positive
        self._task = task
        self._allow = check_allow(allow)

    @property
    def name(self) -> str:
        """What results call the dataset."""
        return self._name

    @property
    def allow(self) -> frozenset[Leak]:
        """The leaks that are not guarded against."""
        return self._allow

    @property
    def X(self) -> Any:
        """The features: the object that was passed in, or a copy of what was loaded."""
        if isinstance(self._source, InMemory):
            return self._source.content.X
        return copy.deepcopy(self.load(root_seed.get()).X)

    @property
    def y(self) -> Any:
        """The targets: the object that was passed in, or a copy of what was loaded."""
        if isinstance(self._source, InMemory):
            return self._source.content.y
        return self.load(root_seed.get()).y.copy()

    def load(self, seed: int) -> Table:
        """Read and check the data now, as `evaluate` would.

        Parameters
        ----------
        seed : int
            The root seed, on which generated data depends.

        Returns
        -------
        Table
            It has `X`, `y`, `groups` and `sample_weight`. They are shared: never write to them.

        Raises
        ------
        DataError
            If the data cannot be read, or a guard refuses it.
        """
        return self._load(seed).table

    def _load(self, seed: int) -> Loaded:
        try:
            recipe = self._source.recipe(seed)
            if recipe is None:
                table, meta = self._read(seed)
                return Loaded(CACHE.equal(table), meta)
            options = repr(self._positive), self._task, self._allow
            return CACHE.fetch((recipe, *options), lambda: self._read(seed))
        except DataError as error:
            raise DataError(f"Dataset {self._name!r}: {error}") from error.__cause__

    def _read(self, seed: int) -> Loaded:
        content = self._source.read(seed)
        positive = content.positive if self._positive is None else self._positive
        task, allow = self._task or content.task, self._allow | content.allow
        return make_table(replace(content, positive=positive, task=task, allow=allow))

    def __repr__(self) -> str:
        return f"Dataset({self._name!r})"


def load_with_meta(dataset: Dataset, seed: int) -> Loaded:
    """Load a dataset as `Dataset.load` does, with its side columns."""
    return dataset._load(seed)


def dataset_of(
    kind: type[Dataset],
    source: DataSource,
    name: str,
    positive: ClassLabel | None = None,
    task: TaskKind | None = None,
    allow: Allow = (),
) -> Dataset:
    """Make a dataset of any source. The named forms, and a sweep's points, are built on this."""
    dataset = kind.__new__(kind)
    dataset._define(source, name, positive, task, allow)
    return dataset


def _names(names: Any) -> tuple[str, ...]:
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
