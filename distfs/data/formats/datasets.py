"""Named datasets: those bundled with scikit-learn, and those on OpenML."""

import pandas as pd
from sklearn import datasets
from sklearn.utils import Bunch

from distfs.data.limits import check_shape
from distfs.data.raw_table import RawTable, make_raw_table
from distfs.errors import InputError
from distfs.selection.validation import format_names

BUILT_IN_DATASETS = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def read_named_dataset(source: str) -> RawTable:
    """Read `source`, which is `sklearn:NAME` or `openml:ID`."""
    provider, _, name = source.partition(":")
    return _read_built_in_dataset(name) if provider == "sklearn" else _read_openml_dataset(name)


def _read_built_in_dataset(name: str) -> RawTable:
    if name not in BUILT_IN_DATASETS:
        raise InputError(
            f"There is no built-in dataset {name!r}. The choices are {format_names(BUILT_IN_DATASETS)}."
        )
    load_dataset = getattr(datasets, f"load_{name}")
    return make_raw_table(load_dataset(as_frame=True).frame, "target")


def _read_openml_dataset(dataset_id: str) -> RawTable:
    if not dataset_id.isdecimal():
        raise InputError(f"The dataset ID {dataset_id!r} is invalid: it must be a number, as in openml:61.")
    # The faster parser fails on numeric categories under pandas 3.1.
    dataset = datasets.fetch_openml(data_id=int(dataset_id), as_frame="auto", n_retries=1, parser="liac-arff")
    check_shape(*dataset.data.shape)
    frame = _densify_dataset(dataset) if dataset.frame is None else dataset.frame
    raw_table = make_raw_table(frame[[*dataset.feature_names, *dataset.target_names]])
    if dataset.target_names:
        raw_table.label_column = raw_table.frame.columns[-1]
        raw_table.label_count = len(dataset.target_names)
    raw_table.numeric_task = "regression"
    return raw_table


def _densify_dataset(dataset: Bunch) -> pd.DataFrame:
    """Return the features and targets of a sparse OpenML `dataset` as one dense frame."""
    frame = pd.DataFrame(dataset.data.toarray(), columns=dataset.feature_names)
    if dataset.target_names:
        frame = frame.join(pd.DataFrame(dataset.target, columns=dataset.target_names))
    for name in dataset.categories.keys() & frame.columns:
        if name not in dataset.target_names:  # a nominal feature stores indices into its declared categories
            frame[name] = frame[name].map(dict(enumerate(dataset.categories[name])))
        frame[name] = frame[name].astype("category")
    return frame
