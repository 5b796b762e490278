"""Synthetic features for the tests of the method."""

import numpy as np
import torch

from tests.support.helpers import make_blobs

FIRST_OOD_GROUP = np.arange(600, 612)
SECOND_OOD_GROUP = np.arange(612, 624)


def make_unit_blobs(class_sizes, **options):
    """Return Gaussian clusters as a tensor of unit vectors, and their true classes."""
    features, _, true_labels = make_blobs(class_sizes, **options)
    return torch.nn.functional.normalize(torch.from_numpy(features)), true_labels


def make_ood_dataset():
    """Return features and labels: three classes of 200, and two groups of 12 OOD samples that are labeled 0."""
    features, _, true_labels = make_blobs([200, 200, 200, 12, 12], spread=0.6)
    features[600:] += 0.1 * features[:200].mean(0)
    return features, np.where(true_labels < 3, true_labels, 0)
