"""The entry point of the method: features and labels in, suggestions out."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial

import numpy as np
from torch import Tensor

from dld_core.base.backbone_info import BackboneInfo
from dld_core.base.progress import NEIGHBOR_SEARCH, SILENT, Progress
from dld_core.base.settings import Settings
from dld_core.method import hyperparameters
from dld_core.method.arrays import (
    Labels,
    NeighborGraph,
    PreCorrection,
    Prediction,
    RankedSuggestions,
    ViewFusion,
    check_class_count,
)
from dld_core.method.cpu_fallback import run_with_cpu_fallback
from dld_core.method.detector_weights import DetectorWeights, load_detector_weights
from dld_core.method.diffusion import sampling
from dld_core.method.diffusion.networks import Denoiser
from dld_core.method.diffusion.training import EncoderImages, Trainer, TrainingSet, assign_folds
from dld_core.method.label_noise.feedback_model import FeedbackModel, get_fixed_partition
from dld_core.method.label_noise.fitted_weights import get_label_noise_weights
from dld_core.method.label_noise.flip_posterior import combine_with_prediction, compute_flip_posterior
from dld_core.method.label_noise.precorrection import precorrect_labels
from dld_core.method.neighbors.knn import FeatureScaler, build_neighbor_graph, scale_features
from dld_core.method.view_fusion import build_condition


class Curation:
    """The steps of the method, each computed on first access from the steps before it.

    `feature_views` maps "weak", and optionally the paper's second view "strong", to (n, d) features. `backbone` made
    the weak view, and is None for user-supplied embeddings. Samples that share a value of the (n,)
    `known_duplicate_group` are near duplicates, in addition to those that the features reveal.
    `detector_weights` default to those that ship with the package.
    An optional view "layers" holds (n, f) features of the backbone's earlier blocks; see `view_fusion`.
    A subclass that caches results overrides `get_or_compute` and `train_models`.
    """

    def __init__(
        self,
        feature_views: Mapping[str, np.ndarray],
        labels: Labels,
        settings: Settings,
        device: str = "cpu",
        progress: Progress = SILENT,
        images: EncoderImages | None = None,
        *,
        backbone: BackboneInfo | None = None,
        known_duplicate_group: np.ndarray | None = None,
        detector_weights: DetectorWeights | None = None,
    ) -> None:
        check_class_count(labels)
        self.feature_views = feature_views
        self.labels = labels
        self.settings = settings
        self.device = device
        self.progress = progress
        self.images = images
        self.backbone = backbone
        self.known_duplicate_group = known_duplicate_group
        self.detector_weights = detector_weights or load_detector_weights()
        self.is_neighbor_candidate = labels.is_neighbor_candidate
        self.metric = select_metric(feature_views["weak"], settings)

    def get_or_compute[T](self, name: str, kind: type[T], compute: Callable[[], T]) -> T:
        """Return the result of the step `name`, an instance of `kind`. This base class caches nothing."""
        return compute()

    def train_models(self) -> list[Denoiser]:
        """Train one denoiser for each fold."""
        return Trainer(self.build_training_set(), self.labels.n_classes, self.settings, self.device).run(self.progress)

    def scale_view(self, view_name: str) -> Tensor:
        """Return the features of one view, centered and scaled for `metric`."""
        return scale_features(self.feature_views[view_name], self.is_neighbor_candidate, self.metric)

    def get_neighbor_graph(self, view_name: str) -> NeighborGraph:
        """Return each sample's nearest neighbor candidates in one view."""

        def compute() -> NeighborGraph:
            features, k = self.feature_views[view_name], self.settings.neighbours
            return build_neighbor_graph(features, self.is_neighbor_candidate, self.metric, k, self.device)

        return self.get_or_compute(f"graph of {view_name}", NeighborGraph, compute)

    @cached_property
    def weak_graph(self) -> NeighborGraph:
        """The neighbor graph of the weak view, which `LabelCleaner` also searches for duplicates."""
        return self.get_neighbor_graph("weak")

    @cached_property
    def precorrection(self) -> PreCorrection:
        """The partition, DLD's targets and the error causes."""

        def compute() -> PreCorrection:
            self.progress(NEIGHBOR_SEARCH, 0, 2)
            weak_graph = self.weak_graph
            self.progress(NEIGHBOR_SEARCH, 1, 2)
            strong_graph = self.get_neighbor_graph("strong") if "strong" in self.feature_views else None
            self.progress(NEIGHBOR_SEARCH, 2, 2)
            precorrect_on_device = partial(
                precorrect_labels,
                self.feature_views,
                self.scale_view("weak"),
                weak_graph,
                strong_graph,
                self.labels,
                self.settings,
                self.detector_weights,
                self.progress,
                self.backbone,
                self.known_duplicate_group,
            )
            # The regressions are verified on CUDA only, so an Apple GPU leaves them to the CPU.
            return run_with_cpu_fallback(precorrect_on_device, "cuda" if self.device == "cuda" else "cpu")

        return self.get_or_compute("precorrection", PreCorrection, compute)

    @cached_property
    def view_fusion(self) -> ViewFusion | None:
        """How the layer view enters DLD's condition; None if it is absent or does not help on this dataset."""
        return self.precorrection.view_fusion if "layers" in self.feature_views else None

    def get_condition(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return the features on which DLD is conditioned, before `scaler`."""
        return build_condition(self.feature_views, self.view_fusion, self.settings, rows)

    @cached_property
    def scaler(self) -> FeatureScaler:
        """The scaler of DLD's condition, fitted to the voters."""

        def compute() -> FeatureScaler:
            return FeatureScaler.fit(self.get_condition(), self.labels.is_voter, self.metric)

        return self.get_or_compute("scaler", FeatureScaler, compute)

    @cached_property
    def folds(self) -> np.ndarray:
        """(n,) the index of the model that is trained without each sample, and predicts it."""
        return assign_folds(self.precorrection.duplicate_group, self.labels.is_voter, self.settings)

    def build_training_set(self) -> TrainingSet:
        """Return the scaled condition with the targets of pre-correction."""
        y_0, y_n = self.precorrection.y_0, self.precorrection.y_n
        training_indices = np.flatnonzero(self.labels.is_voter)
        return TrainingSet(self.scaler(self.get_condition()), training_indices, self.folds, y_0, y_n, self.images)

    @cached_property
    def models(self) -> list[Denoiser]:
        """The trained denoiser of each fold."""
        return self.train_models()

    @cached_property
    def prediction(self) -> Prediction:
        """DLD's out-of-fold prediction for every sample."""

        def compute() -> Prediction:
            codes = sampling.encode_blocks(self.models, self.folds, self.scaler(self.get_condition()), self.images)
            candidates = self.precorrection.class_logits.classes
            return sampling.predict_out_of_fold(
                self.models, self.folds, codes, candidates, self.labels.given, self.settings, self.progress
            )

        return self.get_or_compute("prediction", Prediction, compute)

    @cached_property
    def suggestions(self) -> RankedSuggestions:
        """The final suggestions, given the decisions in `labels`."""

        def compute() -> RankedSuggestions:
            return self.build_feedback_model(self.prediction).rank_suggestions(self.labels)

        return self.get_or_compute("suggestions", RankedSuggestions, compute)

    def build_feedback_model(self, prediction: Prediction | None) -> FeedbackModel:
        """Build the model that turns decisions into suggestions; without `prediction`, from pre-correction alone."""
        return self.combine_into_feedback_model(prediction.candidate_probabilities if prediction else None)

    def combine_into_feedback_model(self, candidate_probabilities: np.ndarray | None) -> FeedbackModel:
        """Like `build_feedback_model`, given DLD's (n, m) probabilities of the classes of the class logits."""
        precorrection, labels = self.precorrection, self.labels
        class_logits, error_causes = precorrection.class_logits, precorrection.error_causes
        assert error_causes is not None
        observations = labels.count_groups_once(precorrection.duplicate_group)
        exponent = 1.0
        if candidate_probabilities is not None:
            exponent = get_label_noise_weights().prediction.posterior_exponent
            class_logits = combine_with_prediction(class_logits, candidate_probabilities, observations)
        flip_posterior = compute_flip_posterior(
            class_logits, error_causes.overlapping_class_pairs, observations, exponent
        )
        fixed_partition = get_fixed_partition(precorrection, self.settings)
        return FeedbackModel(flip_posterior, error_causes, labels.given, fixed_partition)


def select_metric(features: np.ndarray, settings: Settings) -> str:
    """Return `settings.metric`, or "euclidean" if the features have too few dimensions for the cosine."""
    return settings.metric if features.shape[1] >= hyperparameters.MIN_COSINE_DIMENSION else "euclidean"
