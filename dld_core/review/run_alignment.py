"""The mapping between a run's rows and classes and the project's current samples and classes."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dld_core.method.arrays import ANY_OTHER_CLASS, CLEAN, group_indices_by_value
from dld_core.project.artifacts.run_arrays import RunArrays
from dld_core.project.database.runs import Run
from dld_core.project.decisions.current_labels import LabelState


class RunAlignment:
    """Valid until the samples or the classes change. Decisions do not affect it, so it can key a cache.

    A row is *matched* if the run's result for it still applies: its sample is unchanged, and the result does not
    involve a class that the run saw merged and that has been separated since.

    Attributes:
        run_index: (n_samples,) each sample's matched row, or -1.
        sample_index: (n_rows,) each matched row's sample, or -1.
        class_index: (n_run_classes + 1,) the current index of each run class. The last entry maps -1 to -1.
        separated_classes: Current indices that stand for a run class whose samples are now in several classes.
        given: (n_rows,) the label to judge, as a current class index. For a noise benchmark, the injected one.
    """

    def __init__(self, labels: LabelState, run: Run) -> None:
        self.arrays = RunArrays(run)
        self._samples = labels.samples
        self._sample_given = labels.given
        run_labels = self.arrays.run_labels
        self.class_index = np.append(labels.classes.index_by_id[run_labels.class_id], -1)

        sample_index = self.arrays.find_rows_in(labels.samples.id, labels.samples.version)
        is_unchanged = (sample_index >= 0) & labels.readable[sample_index]
        self._unchanged_sample_index = np.where(is_unchanged, sample_index, -1)

        original = self.class_index[run_labels.original]
        has_left_class = is_unchanged & (original >= 0) & (original != labels.given[sample_index])
        self.separated_classes = np.unique(original[has_left_class])
        self.is_matched = is_unchanged & ~self._involves_separated_class()

        self.sample_index = np.where(self.is_matched, sample_index, -1)
        self.run_index = self.scatter(np.arange(len(sample_index)), -1)
        if run.noise:
            self.given = self.class_index[run_labels.given]
        else:
            self.given = np.where(self.is_matched, labels.given[sample_index], -1)

    def _involves_separated_class(self) -> np.ndarray:
        """(n_rows,) whether each row is labeled as, resembles or was suggested for a separated class."""
        arrays = self.arrays
        if not len(self.separated_classes):
            return np.zeros(len(arrays.run_labels.original), bool)
        run_classes = [arrays.run_labels.original, arrays.precorrection.class_logits.top_class]
        if arrays.run.complete:
            run_classes.append(arrays.suggestions.suggested)
        return np.isin(self.class_index[np.stack(run_classes)], self.separated_classes).any(axis=0)

    def scatter(self, values_by_row: np.ndarray, fill_value: float) -> np.ndarray:
        """Reorder (n_rows, ...) values into a read-only (n_samples, ...) array, with `fill_value` where unmatched."""
        values = np.full((len(self._sample_given), *values_by_row.shape[1:]), fill_value, values_by_row.dtype)
        values[self.sample_index[self.is_matched]] = values_by_row[self.is_matched]
        values.flags.writeable = False
        return values

    @cached_property
    def overlapping_class_pairs(self) -> list[tuple[int, int]]:
        """Classes that the features do not separate. The second is ANY_OTHER_CLASS if it overlaps all others."""
        pairs = self.class_index[self.arrays.overlapping_class_pairs]
        pairs = pairs[~np.isin(pairs, self.separated_classes).any(axis=1)]
        return [(first, second) for first, second in pairs.tolist() if first not in (second, ANY_OTHER_CLASS)]

    @cached_property
    def predicted_class(self) -> np.ndarray:
        """(n_samples,) the class that pre-correction predicts from the image alone, or -1."""
        return self.scatter(self.class_index[self.arrays.precorrection.class_logits.top_class], -1)

    @cached_property
    def row_image_id(self) -> np.ndarray:
        """(n_rows,) an id that the run's near duplicates share, as do identical files whatever their embeddings."""
        groups = self.arrays.neighbor_statistics.duplicate_group
        rows = np.flatnonzero(self._unchanged_sample_index >= 0)
        contents = self._samples.content[self._unchanged_sample_index[rows]]
        first_identical_rows = pd.Series(rows).groupby(contents, sort=False).transform("first").to_numpy()
        edges = (np.ones(len(rows), bool), (groups[rows], groups[first_identical_rows]))
        _, components = connected_components(coo_array(edges, shape=(len(groups), len(groups))), directed=False)
        return components[groups]

    @cached_property
    def image_id(self) -> np.ndarray:
        """(n_samples,) each sample's `row_image_id`; -1 if the run has not seen the image.

        A file that is new or relabeled since the run gets the id of a file with identical content.
        """
        is_unchanged = self._unchanged_sample_index >= 0
        image_id = np.full(len(self._sample_given), -1)
        image_id[self._unchanged_sample_index[is_unchanged]] = self.row_image_id[is_unchanged]
        if (is_unseen := image_id < 0).any():
            contents = self._samples.content
            id_by_content = dict(zip(contents[~is_unseen], image_id[~is_unseen].tolist(), strict=True))
            image_id[is_unseen] = [id_by_content.get(content, -1) for content in contents[is_unseen]]
        return image_id

    @cached_property
    def duplicate_group(self) -> np.ndarray:
        """(n_samples,) a number from 1 that duplicates share; -1 for a sample without duplicates."""
        is_known = self.image_id >= 0
        has_duplicate = is_known & pd.Series(self.image_id).duplicated(keep=False).to_numpy()
        groups = np.full(len(is_known), -1)
        groups[has_duplicate] = pd.factorize(self.image_id[has_duplicate])[0] + 1
        return groups

    @cached_property
    def typical_samples(self) -> dict[int, np.ndarray]:
        """For each class index, its clean samples in descending order of the logit margin of their label."""
        precorrection = self.arrays.precorrection
        logits = precorrection.class_logits.values
        rows = np.flatnonzero(self.is_matched & (precorrection.partition == CLEAN))
        margin = logits[rows, 0] - logits[rows, 1:].max(axis=1)
        ranked = self.sample_index[rows[np.argsort(-margin, kind="stable")]]
        return {
            class_index: ranked[positions]
            for class_index, positions in group_indices_by_value(self._sample_given[ranked])
        }
