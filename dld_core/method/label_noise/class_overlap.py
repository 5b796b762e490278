"""Find classes that the features do not separate. Between them, a disagreement is no evidence of a wrong label."""

import numpy as np
from scipy.sparse import coo_array

from dld_core.method import hyperparameters
from dld_core.method.arrays import ANY_OTHER_CLASS, MIN_CLASS_SIZE, Labels, SparseClassScores

OVERLAP_LOGIT_PENALTY = 10.0  # how far an overlapping class's logit is set below the given label's
MIN_CONFUSED_COUNT = 3


def find_overlapping_classes(
    initial_prediction: np.ndarray, final_prediction: np.ndarray, labels: Labels
) -> np.ndarray:
    """Return (p, 2) pairs of classes. The second is `ANY_OTHER_CLASS` for a class that is separable from none.

    Two classes are separable if the predicted class correlates with the label beyond chance. The test uses
    `initial_prediction`, from the uncorrected labels, because later rounds would fit even a random split.
    """
    n_classes, class_sizes = labels.n_classes, labels.class_sizes
    label, predicted = labels.current[labels.is_voter], initial_prediction[labels.is_voter]
    confusion = coo_array((np.ones(len(label)), (label, predicted)), shape=(n_classes, n_classes))
    confusion.sum_duplicates()
    is_large_enough = class_sizes >= MIN_CLASS_SIZE
    pairs = _find_confused_pairs(confusion, class_sizes)

    # A class that refinement almost entirely merges into another is not separable from it either.
    refined = final_prediction[labels.is_voter]
    retained_counts = np.bincount(label[refined == label], minlength=n_classes)
    is_retained = retained_counts > hyperparameters.MIN_RETAINED_FRACTION * class_sizes
    for class_index in np.flatnonzero(is_large_enough & ~is_retained).tolist():
        destination_counts = np.bincount(refined[label == class_index])
        destination = int(destination_counts.argmax())
        if destination_counts[destination] >= class_sizes[class_index] / 2:
            pairs.add((min(class_index, destination), max(class_index, destination)))

    # Each remaining class is tested against all others together.
    true_positives = confusion.diagonal()
    false_negatives = class_sizes - true_positives
    false_positives = np.bincount(predicted, minlength=n_classes) - true_positives
    true_negatives = len(label) - class_sizes - false_positives
    is_separable = is_retained & _is_correlated(true_positives, false_negatives, false_positives, true_negatives)
    paired_classes = {class_index for pair in pairs for class_index in pair}
    inseparable = [
        (class_index, ANY_OTHER_CLASS)
        for class_index in np.flatnonzero(is_large_enough & ~is_separable).tolist()
        if class_index not in paired_classes
    ]
    return np.array(sorted(pairs) + inseparable, int).reshape(-1, 2)


def _find_confused_pairs(confusion: coo_array, class_sizes: np.ndarray) -> set[tuple[int, int]]:
    """Return the ascending pairs of frequently confused classes whose 2 x 2 confusion table shows no correlation."""
    label, predicted = confusion.coords
    is_large_enough = class_sizes >= MIN_CLASS_SIZE
    min_count = np.maximum(hyperparameters.MIN_CONFUSED_FRACTION * class_sizes[label], MIN_CONFUSED_COUNT)
    is_tested = (label != predicted) & is_large_enough[label] & is_large_enough[predicted]
    is_tested &= confusion.data >= min_count
    diagonal, counts = confusion.diagonal(), confusion.tocsr()
    return {
        (min(a, b), max(a, b))
        for a, b in zip(label[is_tested].tolist(), predicted[is_tested].tolist(), strict=True)
        if not _is_correlated(diagonal[a], counts[a, b], counts[b, a], diagonal[b])
    }


def _is_correlated(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Test whether the phi coefficient of the table [[a, b], [c, d]] is either large or statistically significant."""
    phi = (a * d - b * c) / np.sqrt(np.maximum((a + b) * (c + d) * (a + c) * (b + d), 1))
    critical_value = hyperparameters.OVERLAP_Z_SCORE / np.sqrt(np.maximum(a + b + c + d, 1))
    return phi > np.clip(critical_value, *hyperparameters.OVERLAP_CORRELATION_RANGE)


def compute_overlap_mask(pairs: np.ndarray, given: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return whether each of the (n, m) `classes` overlaps the sample's `given` label, according to `pairs`."""
    given = given[:, None]
    inseparable = pairs[pairs[:, 1] == ANY_OTHER_CLASS, 0]
    radix = int(max(pairs.max(initial=0), classes.max(), given.max())) + 2
    pair_codes = np.concatenate([pairs @ [radix, 1], pairs @ [1, radix]])
    is_listed = np.isin(given * radix + classes, pair_codes)
    is_listed |= np.isin(given, inseparable) | np.isin(classes, inseparable)
    return is_listed & (classes != given) & (given >= 0)


def merge_overlapping_logits(
    class_logits: SparseClassScores, pairs: np.ndarray, given: np.ndarray
) -> SparseClassScores:
    """Give the given label the highest logit of the classes that overlap it, and penalize those classes."""
    if not len(pairs):
        return class_logits
    logits = class_logits.values.copy()
    # For a sample with a third label, both classes of a pair are equally likely.
    for pair in pairs[pairs[:, 1] != ANY_OTHER_CLASS]:
        is_in_pair = np.isin(class_logits.classes, pair)
        has_both = is_in_pair.sum(1) == 2
        pair_maximum = np.where(is_in_pair, logits, -np.inf)[has_both].max(1, keepdims=True)
        logits[has_both] = np.where(is_in_pair[has_both], pair_maximum, logits[has_both])
    is_overlapping = compute_overlap_mask(pairs, given, class_logits.classes)
    logits[:, 0] = np.maximum(logits[:, 0], np.where(is_overlapping, logits, -np.inf).max(1))
    logits = np.where(is_overlapping, logits[:, :1] - OVERLAP_LOGIT_PENALTY, logits)
    return SparseClassScores(class_logits.classes, logits)
