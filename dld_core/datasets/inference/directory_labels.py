"""Build label sources from directory names."""

from collections import Counter
from itertools import filterfalse

from dld_core.datasets.containers.directories import get_parent_path
from dld_core.datasets.inference.directory_roles import DirectoryRole, DirectoryRoles
from dld_core.datasets.inference.label_sources import LabelSource, Weight, are_mostly_unique
from dld_core.datasets.name_parsing import is_non_class_name

_MAX_LEVEL_COUNT = 4


def find_directory_sources(roles: DirectoryRoles) -> list[LabelSource]:
    """Return a source for each level of class directories, and the variants that only the user can select."""
    role_by_image = {image: roles.get_role(image) for image in roles.listing.images}
    level_count = min(max(len(role.class_path) for role in role_by_image.values()), _MAX_LEVEL_COUNT)
    sources = []
    for level in range(1, level_count + 1):
        labels = _get_level_labels(role_by_image, level)
        source = LabelSource(
            kind="directories",
            choice={"labels_from": "folders" if level == 1 else f"folders:{level}"},
            description="the folders' names" + (f" at level {level}" if level_count > 1 else ""),
            weight=_weigh_level(role_by_image, labels, level),
            labels=labels,
            declared_classes=roles.find_empty_classes(level),
        )
        sources.append(source)

    if leaf_source := _build_leaf_source(role_by_image):
        sources.append(leaf_source)
    if level_count > 1:
        labels = {image: "/".join(role.class_path) for image, role in role_by_image.items() if role.class_path}
        description = "all levels of folders together"
        sources.append(LabelSource("directories", {"labels_from": "folders:all"}, description, 0.0, labels))
    description = "the top folders, whatever their names"
    sources.append(LabelSource("directories", {"labels_from": "folders:top"}, description, 0.0, _get_top_labels(roles)))
    return sources


def _get_level_labels(role_by_image: dict[str, DirectoryRole], level: int) -> dict[str, str]:
    """Return the name of each image's class directory at the 1-based `level`."""
    labels = {}
    for image, role in role_by_image.items():
        if role.is_unlabeled:
            labels[image] = ""
        elif len(role.class_path) >= level:
            labels[image] = role.class_path[level - 1]

    # Where train/ holds classes, the batch directories in test/ are not further classes.
    split_label_pairs = {(role_by_image[image].split, label) for image, label in labels.items() if label}
    splits_with_classes = {split for split, label in split_label_pairs if not is_non_class_name(label)}
    if not splits_with_classes:
        return labels
    return {
        image: label
        for image, label in labels.items()
        if not label or role_by_image[image].split in splits_with_classes
    }


def _weigh_level(role_by_image: dict[str, DirectoryRole], labels: dict[str, str], level: int) -> float:
    given_labels = [label for label in labels.values() if label]
    names = set(given_labels)
    are_mostly_batches = sum(map(is_non_class_name, names)) > len(names) / 2
    are_mostly_codes = sum(any(map(str.isdigit, name)) for name in names) > len(names) / 2
    if len(names) < 2 or are_mostly_batches or are_mostly_unique(given_labels):
        weight = Weight.UNLIKELY
    elif are_mostly_codes:
        weight = Weight.CODE_DIRECTORIES if level == 1 else Weight.CODE_SUBDIRECTORIES
    else:
        weight = Weight.WORD_DIRECTORIES
    if level > 1:  # a few subdirectories within classes are not a level of their own
        weight *= len(given_labels) / sum(bool(role.class_path) for role in role_by_image.values())
    return weight


def _build_leaf_source(role_by_image: dict[str, DirectoryRole]) -> LabelSource | None:
    """Label each image with its innermost class directory, if those lie at uneven depth: `Apple/Gala` beside `Kiwi`.

    A name that occurs under several parents becomes "Apple/Red". Returns None if the depth is even.
    """
    leaf_paths = {
        class_path: tuple(filterfalse(is_non_class_name, class_path))
        for class_path in {role.class_path for role in role_by_image.values()}
    }
    distinct_paths = set(leaf_paths.values()) - {()}
    if len(set(map(len, distinct_paths))) < 2:
        return None
    name_counts = Counter(path[-1] for path in distinct_paths)
    label_by_path = {path: path[-1] if name_counts[path[-1]] == 1 else "/".join(path[-2:]) for path in distinct_paths}
    labels, nested_image_count = {}, 0
    for image, role in role_by_image.items():
        if role.is_unlabeled:
            labels[image] = ""
        elif path := leaf_paths[role.class_path]:
            labels[image] = label_by_path[path]
            nested_image_count += len(path) > 1

    # In a taxonomy, most images are nested, in leaves only, and the leaves have names of their own.
    has_inner_images = any(path[:-1] in distinct_paths for path in distinct_paths)
    has_own_names = sum(count == 1 for count in name_counts.values()) > len(distinct_paths) / 2
    is_taxonomy = nested_image_count >= len(labels) / 2 and has_own_names and not has_inner_images
    weight = _weigh_level(role_by_image, labels, level=1) if is_taxonomy else 0.0
    if weight == Weight.CODE_DIRECTORIES:
        weight = Weight.CODE_SUBDIRECTORIES
    return LabelSource("directories", {"labels_from": "folders:last"}, "the innermost folders' names", weight, labels)


def _get_top_labels(roles: DirectoryRoles) -> dict[str, str]:
    """Label each image with its first directory below the content root, even if that is a split or a wrapper."""
    content_root = roles.find_content_root()
    prefix = f"{content_root}/" if content_root else ""
    return {
        image: image.removeprefix(prefix).partition("/")[0]
        for image in roles.listing.images
        if image.startswith(prefix) and get_parent_path(image) != content_root
    }
