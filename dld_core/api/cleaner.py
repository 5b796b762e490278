"""The Python API: suggestions from features and labels."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from dld_core.api.input_validation import (
    build_class_array,
    encode_labels,
    is_blank,
    resolve_seed,
    to_python_scalar,
    validate_decisions,
    validate_features,
    validate_labels,
)
from dld_core.api.issue_inputs import FeatureIssueInputs, find_feature_duplicates
from dld_core.api.prediction_input import validate_predictions
from dld_core.base.errors import CuratorError, translate_memory_errors
from dld_core.base.settings import FEATURES, PRESETS, Settings
from dld_core.features.devices import select_device
from dld_core.method.arrays import MIN_CLASS_SIZE, OOD_LABEL, PARTITION_NAMES, Labels
from dld_core.method.curation import Curation, select_metric
from dld_core.method.diffusion import sampling
from dld_core.method.issue_detectors import detect_issues, select_issue_types, validate_accepted_issue_types
from dld_core.method.label_noise.external_evidence import apply_external_evidence
from dld_core.method.label_noise.feedback_model import FeedbackModel, apply_decisions
from dld_core.method.labeling.embedding import NEIGHBOR_COUNT, LabelingEmbedding
from dld_core.method.labeling.model import LabelingModel, check_labels_suffice, is_labeling_only
from dld_core.method.neighbors.knn import build_neighbor_graph


class CleanerNotFittedError(CuratorError, NotFittedError):
    """Raised before `fit`. It is both this package's error type and scikit-learn's."""


class LabelCleaner(ClassifierMixin, BaseEstimator):
    """Find wrong labels from image features, and suggest corrections.

    `settings` are those of docs/settings.md, applied on top of `preset`. After `fit` or `learn`, for n samples:

    suggested_labels_   (n,) in the labels' own values; the given label where no change is suggested
    fits_no_class_      (n,) whether the suggestion is to exclude the sample, which then keeps its label
    confidence_         (n,) the probability that the suggestion is correct
    error_probability_  (n,) the probability that the given label is wrong or that no class applies; 1 if unlabeled
    issue_scores_       a DataFrame of n rows, with a probability column for each issue type
    issue_types_        (n,) the name of the suspected issue type, or ""
    sets_               (n,) "clean", "noisy" or "hard"
    doubted_groups_     (n,) the id of the sample's suspect cluster, or -1
    queue_              the undecided row indices, in review order
    cannot_judge_       pairs of classes that the features do not separate; None stands for every other class
    classes_            (c,) in the order of `predict_proba`'s columns
    pred_probs_weight_  the estimated weight of `pred_probs` among the training rows, from 0 to 1
    """

    def __init__(
        self,
        random_state: int | np.random.RandomState | np.random.Generator | None = 0,
        preset: str = "balanced",
        **settings: Any,
    ) -> None:
        self.random_state = random_state
        self.preset = preset
        self.settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, with each setting as a parameter of its own."""
        return {"random_state": self.random_state, "preset": self.preset, **self.settings}

    def set_params(self, **params: Any) -> Self:
        """Set `random_state`, `preset` or any setting."""
        self.random_state = params.pop("random_state", self.random_state)
        self.preset = params.pop("preset", self.preset)
        if unknown_names := params.keys() - Settings().to_dict().keys():
            raise CuratorError(f"There is no setting called {', '.join(sorted(unknown_names))}.")
        self.settings = self.settings | params
        return self

    @translate_memory_errors()
    def fit(
        self,
        features: ArrayLike,
        labels: ArrayLike | Sequence[Any],
        strong_features: ArrayLike | None = None,
        *,
        verified: dict[int, Any] | None = None,
        held_out: ArrayLike | None = None,
        pred_probs: ArrayLike | None = None,
    ) -> Self:
        """Run the method on (n, d) `features`. None, NaN and blank `labels` mean unlabeled, and all may be.

        `verified` holds decisions, as `learn` takes them. Rows in the mask `held_out` neither vote nor train.
        `pred_probs` is the output of another model: (n, c) probabilities in the order of `classes_`, a DataFrame with a
        column for each class, or (n,) classes.
        """
        self.settings_ = self._build_settings()
        feature_views = {"weak": validate_features(features)}
        row_count, self.n_features_in_ = feature_views["weak"].shape
        if strong_features is not None:
            feature_views["strong"] = validate_features(strong_features, row_count, self.n_features_in_)
        self._given_values = validate_labels(labels, row_count)
        self._is_held_out = np.zeros(row_count, bool)
        if held_out is not None:
            self._is_held_out = validate_labels(held_out, row_count, "held_out").astype(bool)
        decisions = validate_decisions(verified or {}, row_count)
        class_indices, self.classes_ = encode_labels([*self._given_values, *decisions.values()])
        self._given_classes = class_indices[:row_count]
        self._decided_classes = np.full(row_count, -1)
        self._accepted_issue_types: tuple[str, ...] = ()
        self._record_decisions(decisions)
        check_labels_suffice(self.labels_)

        predicted = None if pred_probs is None else validate_predictions(pred_probs, row_count, self.classes_.tolist())

        device = select_device(self.settings_.device)
        self._is_trained = not is_labeling_only(self.labels_)
        curation = Curation(feature_views, self.labels_, self.settings_, device) if self._is_trained else None
        feedback_model = self._train_models(curation) if curation else None
        self._duplicates = find_feature_duplicates(feature_views["weak"], self.settings_, device, curation)
        self.pred_probs_weight_ = 0.0
        if feedback_model and predicted is not None:
            feedback_model = self._weigh_predictions(feedback_model, predicted)
        duplicate_group = feedback_model.error_causes.duplicate_group if feedback_model else None
        get_embedding = partial(_fit_labeling_embedding, feature_views["weak"], device)
        if curation and curation.is_neighbor_candidate.all():  # then its graph saves a second search
            neighbors = curation.weak_graph.index[:, :NEIGHBOR_COUNT].copy()
            get_embedding = partial(LabelingEmbedding.fit, feature_views["weak"], neighbors)
        self._labeling_model = LabelingModel(feedback_model, get_embedding, duplicate_group)
        return self._update_suggestions()

    def learn(self, decisions: Mapping[int, Any]) -> Self:
        """Update the suggestions from `decisions`, which map a row index to its label, or to None to exclude it."""
        self._check_fitted()
        self._record_decisions(validate_decisions(decisions, len(self._given_values)))
        return self._update_suggestions()

    def accept_issue_types(self, issue_types: str | Collection[str]) -> Self:
        """Treat `issue_types`, such as "non_photo", as no errors in this dataset. Each call replaces the last."""
        self._check_fitted()
        keys = (issue_types,) if isinstance(issue_types, str) else tuple(issue_types)
        validate_accepted_issue_types(keys)
        self._accepted_issue_types = keys
        return self._update_suggestions()

    @translate_memory_errors()
    def predict_proba(self, features: ArrayLike) -> np.ndarray:
        """Return the (n, c) class probabilities of new samples, from DLD alone."""
        self._check_fitted()
        if not self._is_trained:
            raise CleanerNotFittedError(
                f"Predicting needs {MIN_CLASS_SIZE} labels in each of two classes: call fit again with `verified`."
            )
        x = self.scaler_(validate_features(features, column_count=self.n_features_in_))
        probabilities = torch.cat(list(sampling.classify_unseen(self.models_, x, self.settings_))).numpy()
        added_class_count = len(self.classes_) - probabilities.shape[1]  # by `learn`, after training
        return np.pad(probabilities, ((0, 0), (0, added_class_count)))

    def predict(self, features: ArrayLike) -> np.ndarray:
        """Return the likeliest class of each new sample, from DLD alone."""
        class_indices = self.predict_proba(features).argmax(1)
        return self.classes_[class_indices]

    def _train_models(self, curation: Curation) -> FeedbackModel:
        """Run pre-correction and DLD on `labels_`, and store their results."""
        self.precorrection_ = curation.precorrection
        self.prediction_ = curation.prediction
        self.scaler_ = curation.scaler
        self.models_ = curation.models
        return curation.build_feedback_model(self.prediction_)

    def _weigh_predictions(self, model: FeedbackModel, predicted: np.ndarray) -> FeedbackModel:
        """Return `model` with the evidence of the (n,) `predicted` class indices, and store their weight."""
        flip_posterior, weights = apply_external_evidence(
            model.flip_posterior, self.precorrection_.class_logits.values, model.given, predicted, self._is_held_out
        )
        self.pred_probs_weight_ = weights.get(False, 0.0)
        return FeedbackModel(flip_posterior, model.error_causes, model.given, model.fixed_partition)

    def _build_settings(self) -> Settings:
        """Validate the constructor's arguments, and warn of those that only affect feature extraction."""
        overrides = {name: to_python_scalar(value) for name, value in self.settings.items()}
        settings = Settings.from_preset(self.preset, **{"seed": resolve_seed(self.random_state), **overrides})
        if settings.encoder != "linear":
            raise CuratorError(
                f'encoder={settings.encoder!r} needs the images: use clean_folder, or pass encoder="linear".'
            )
        ignored = [name for name in overrides if name in settings.to_dict(FEATURES)]
        if PRESETS[self.preset].keys() == {"extractor"}:
            ignored.append(f"preset={self.preset!r}")
        if ignored:
            advice = "LabelCleaner takes precomputed features. To extract them from images, use clean_folder."
            warnings.warn(f"{', '.join(ignored)} has no effect: {advice}", stacklevel=3)
        return settings

    def _check_fitted(self) -> None:
        if not hasattr(self, "_labeling_model"):
            raise CleanerNotFittedError("This LabelCleaner is not fitted: call fit first.")

    def _record_decisions(self, decisions: dict[int, Any]) -> None:
        """Add `decisions` to `labels_`. An unknown label is appended to `classes_`."""
        class_indices = {label: index for index, label in enumerate(self.classes_.tolist())}
        for row, label in decisions.items():
            if is_blank(label):
                self._decided_classes[row] = OOD_LABEL
            else:
                self._decided_classes[row] = class_indices.setdefault(label, len(class_indices))
        self.classes_ = build_class_array(list(class_indices))
        is_excluded = self._decided_classes == OOD_LABEL
        verified = np.where(is_excluded & self._is_held_out, -1, self._decided_classes)
        self.labels_ = Labels(self._given_classes, verified, ~self._is_held_out & ~is_excluded, len(class_indices))

    def _update_suggestions(self) -> Self:
        """Recompute the public attributes from the decisions so far."""
        suggestions = self._labeling_model.rank_suggestions(self.labels_, self._accepted_issue_types)
        suggestions = apply_decisions(suggestions, self._given_classes, self._decided_classes)
        if (has_class := suggestions.suggested >= 0).all():
            self.suggested_labels_ = self.classes_[suggestions.suggested]
        else:
            self.suggested_labels_ = self._given_values.copy()
            self.suggested_labels_[has_class] = self.classes_[suggestions.suggested[has_class]]
        self.confidence_ = suggestions.confidence
        self.error_probability_ = suggestions.error_probability
        self.fits_no_class_ = suggestions.is_ood
        self.doubted_groups_ = suggestions.suspect_cluster
        self.sets_ = np.array(PARTITION_NAMES)[suggestions.partition]

        results = detect_issues(FeatureIssueInputs(suggestions, self._duplicates, self._accepted_issue_types))
        self.issue_scores_ = pd.DataFrame({key: result.score for key, result in results.items()})
        self.issue_types_ = select_issue_types(results)

        review_order = np.argsort(-suggestions.priority, kind="stable")
        self.queue_ = review_order[self._decided_classes[review_order] == -1]
        class_names = [*self.classes_.tolist(), None]  # ANY_OTHER_CLASS indexes the last
        feedback_model = self._labeling_model.feedback_model
        overlapping_pairs = feedback_model.error_causes.overlapping_class_pairs.tolist() if feedback_model else []
        self.cannot_judge_ = [(class_names[first], class_names[second]) for first, second in overlapping_pairs]
        return self


def _fit_labeling_embedding(features: np.ndarray, device: str) -> LabelingEmbedding:
    metric = select_metric(features, Settings())
    graph = build_neighbor_graph(features, np.ones(len(features), bool), metric, NEIGHBOR_COUNT, device)
    return LabelingEmbedding.fit(features, graph.index)
