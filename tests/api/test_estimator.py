"""LabelCleaner as a scikit-learn estimator, and its input types."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dld_core import CuratorError, LabelCleaner
from tests.support.helpers import make_blobs

FEATURES, GIVEN_LABELS, TRUE_LABELS = make_blobs([30] * 3, noise=0.1)


def create_cleaner(**settings):
    return LabelCleaner(epochs=6, width=32, **settings)


def test_estimator_supports_clone_pickle_and_grid_search():
    assert is_classifier(create_cleaner())
    assert clone(create_cleaner(neighbours=9)).get_params()["neighbours"] == 9
    assert "width=32" in repr(create_cleaner())
    pipeline = make_pipeline(StandardScaler(), create_cleaner(learning_rate=0.02))
    search = GridSearchCV(pipeline, {"labelcleaner__epochs": np.array([1, 30])}, cv=2).fit(FEATURES, GIVEN_LABELS)
    assert search.best_params_ == {"labelcleaner__epochs": 30}
    assert pickle.loads(pickle.dumps(search)).score(FEATURES, TRUE_LABELS) > 0.95


def test_invalid_usage_raises_or_warns():
    with pytest.raises(NotFittedError):
        create_cleaner().predict(FEATURES)
    with pytest.raises(CuratorError, match="no setting called colour"):
        create_cleaner().set_params(colour=1)
    with pytest.raises(CuratorError, match="random_state"):
        create_cleaner(random_state="one").fit(FEATURES, GIVEN_LABELS)
    with pytest.warns(UserWarning, match="preset='best' has no effect"):
        create_cleaner(preset="best").fit(FEATURES, GIVEN_LABELS)


@pytest.mark.parametrize("create_random_state", [np.int64, np.random.RandomState, np.random.default_rng])
def test_every_type_of_random_state_is_reproducible(create_random_state):
    first, second = (
        create_cleaner(random_state=create_random_state(1)).fit(FEATURES, GIVEN_LABELS).confidence_ for _ in range(2)
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: torch.tensor(x).bfloat16(),
        lambda x: torch.tensor(x, requires_grad=True),
        lambda x: pd.DataFrame(x).astype("Float64"),
        np.ndarray.tolist,
    ],
)
def test_features_are_accepted_as_tensors_data_frames_and_lists(convert):
    assert np.array_equal(
        create_cleaner().fit(convert(FEATURES), torch.tensor(GIVEN_LABELS)).suggested_labels_, TRUE_LABELS
    )


def test_nullable_integer_labels_give_integer_suggestions():
    labels = pd.Series([pd.NA, *GIVEN_LABELS[1:]], dtype="Int64")
    suggested = create_cleaner().fit(FEATURES, labels).suggested_labels_
    assert suggested.dtype.kind == "i"
    assert np.array_equal(suggested, TRUE_LABELS)


@pytest.mark.parametrize("width", [1, 2, 5])
def test_low_dimensional_features_are_compared_by_euclidean_distance(width):
    true_labels = np.repeat(np.arange(3), 50)
    features = 10.0 * (1 + true_labels[:, None]) + np.random.default_rng(0).normal(size=(150, width))
    assert np.array_equal(create_cleaner().fit(features, true_labels).suggested_labels_, true_labels)
