"""Match the rows of two sets of samples, such as a run's and the current ones."""

import numpy as np


def match_rows(
    sample_ids: np.ndarray, versions: np.ndarray, reference_ids: np.ndarray, reference_versions: np.ndarray
) -> np.ndarray:
    """Return, for each sample, the index of the reference row with the same id and version, or -1."""
    max_id = max(sample_ids.max(initial=0), reference_ids.max(initial=0))
    index_by_id = np.full(max_id + 1, -1)
    index_by_id[reference_ids] = np.arange(len(reference_ids))
    indices = index_by_id[sample_ids]
    matched_versions = np.append(reference_versions, -1)[indices]  # index -1 selects the appended value
    return np.where(matched_versions == versions, indices, -1)
