"""Classify each directory as a split, a class, or a wrapper around those."""

from collections import Counter, defaultdict
from typing import NamedTuple

from dld_core.datasets.containers.directories import DirectoryListing, get_base_name, get_parent_path
from dld_core.datasets.name_parsing import (
    get_non_split_tokens,
    get_split_kind,
    is_container_name,
    is_non_class_name,
    is_unlabeled_name,
    normalize_name,
    normalize_split_name,
)

_MIN_DOMINANT_FRACTION = 0.8  # a parent of class directories with this fraction of the images is the data set
_MAX_STRAY_IMAGES = 3  # in a sibling of that directory, such as the figures of a README
_PLACEHOLDER_CLASSES = {"unknown", "none", "dummy", "nolabel"}  # ImageFolder needs one class around test images


class DirectoryRole(NamedTuple):
    """What a directory and its ancestors state about the images in it."""

    split: str = ""
    class_path: tuple[str, ...] = ()  # the directory names that may be the class, outermost first
    is_unlabeled: bool = False  # stated explicitly, as by `unlabeled/`


class DirectoryRoles:
    """The role of every directory that has images somewhere below it. The root is the path ""."""

    def __init__(self, listing: DirectoryListing) -> None:
        self.listing = listing
        self._direct_image_counts = Counter(map(get_parent_path, listing.images))
        self._total_image_counts = self._direct_image_counts.copy()
        self._children: dict[str, list[str]] = defaultdict(list)  # only those with images
        for directory in reversed(listing.directories):  # sorted, so children come before their parent here
            if image_count := self._total_image_counts[directory]:
                parent = get_parent_path(directory)
                self._total_image_counts[parent] += image_count
                self._children[parent].append(directory)

        self._roles = {"": DirectoryRole()}
        for directory in ["", *listing.directories]:
            if self._total_image_counts[directory]:
                self._roles |= self._classify_children(directory)

    def get_role(self, image: str) -> DirectoryRole:
        """Return the role of the directory that contains `image`."""
        return self._roles[get_parent_path(image)]

    def find_content_root(self) -> str:
        """Return the first directory, from the root down, that does not have exactly one child with images."""
        directory = ""
        while len(self._children[directory]) == 1:
            directory = self._children[directory][0]
        return directory

    def find_empty_classes(self, level: int) -> list[str]:
        """Return the names of the empty directories that are siblings of the class directories at `level`."""
        class_parents = {
            get_parent_path(directory)
            for directory, role in self._roles.items()
            if len(role.class_path) == level and len(self._roles[get_parent_path(directory)].class_path) < level
        }
        non_empty = {get_parent_path(path) for path in (*self.listing.other_files, *self.listing.directories)}
        names = {
            get_base_name(directory)
            for directory in self.listing.directories
            if not self._total_image_counts[directory]
            and directory not in non_empty
            and get_parent_path(directory) in class_parents
        }
        return sorted(name for name in names if not is_unlabeled_name(name))

    def _classify_children(self, parent: str) -> dict[str, DirectoryRole]:
        parent_role = self._roles[parent]
        roles = {
            child: parent_role._replace(is_unlabeled=True)
            for child in self._children[parent]
            if is_unlabeled_name(get_base_name(child))
        }
        children = [child for child in self._children[parent] if child not in roles]
        split_directories = self._find_split_directories(children)
        roles |= _assign_split_roles(split_directories, parent_role)

        other_directories = [child for child in children if child not in split_directories]
        # A sibling of the training split, or of the parent of the class directories, is no class.
        has_training_split = any(get_split_kind(get_base_name(child)) == "train" for child in split_directories)
        are_all_wrappers = has_training_split or self._has_dominant_child(parent, other_directories)
        sibling_names = set(map(get_base_name, other_directories))
        for child in other_directories:
            is_wrapper = (
                are_all_wrappers
                or self._is_wrapper(child, is_only_child=len(children) == 1)
                or self._duplicates_siblings(child, sibling_names)
            )
            class_path = parent_role.class_path if is_wrapper else (*parent_role.class_path, get_base_name(child))
            roles[child] = parent_role._replace(class_path=class_path)
        return roles

    def _find_split_directories(self, siblings: list[str]) -> set[str]:
        """Return the `siblings` that are splits. `train`, `valid` and `test_tube` can also be classes."""
        candidates = [directory for directory in siblings if get_split_kind(get_base_name(directory))]
        kinds_by_qualifier: dict[tuple[str, ...], set[str]] = defaultdict(set)  # `seg_train` has ("seg",)
        for name in map(get_base_name, candidates):
            kinds_by_qualifier[get_non_split_tokens(name)].add(get_split_kind(name))
        has_several_kinds = len(set().union(*kinds_by_qualifier.values())) > 1
        class_count = sum(
            not get_split_kind(name) and not is_non_class_name(name) for name in map(get_base_name, siblings)
        )

        def is_split(directory: str) -> bool:
            name = get_base_name(directory)
            if qualifier := get_non_split_tokens(name):
                return len(kinds_by_qualifier[qualifier]) > 1 or (has_several_kinds and not class_count)
            if not class_count or self._contains_classes(directory):
                return True
            is_never_a_class = normalize_name(name).startswith(("test", "validation")) or normalize_name(name) == "val"
            return is_never_a_class or (len(kinds_by_qualifier[()]) > 1 and class_count < 2)

        return set(filter(is_split, candidates))

    def _list_class_like_children(self, directory: str) -> list[str]:
        return [child for child in self._children[directory] if not is_non_class_name(get_base_name(child))]

    def _has_mostly_nested_images(self, directory: str) -> bool:
        return self._direct_image_counts[directory] < self._total_image_counts[directory] / 2

    def _contains_classes(self, directory: str) -> bool:
        return len(self._list_class_like_children(directory)) > 1 and self._has_mostly_nested_images(directory)

    def _has_dominant_child(self, parent: str, children: list[str]) -> bool:
        """Return whether one of `children` holds the class directories, and the others are no part of them."""
        class_parents = [child for child in children if self._contains_classes(child)]
        if len(class_parents) != 1:
            return False
        dominant_child = class_parents[0]
        if is_container_name(get_base_name(dominant_child)):
            return True
        are_others_strays = all(
            self._total_image_counts[child] <= _MAX_STRAY_IMAGES or is_non_class_name(get_base_name(child))
            for child in children
            if child != dominant_child
        )
        image_fraction = self._total_image_counts[dominant_child] / self._total_image_counts[parent]
        return are_others_strays and image_fraction >= _MIN_DOMINANT_FRACTION

    def _duplicates_siblings(self, directory: str, sibling_names: set[str]) -> bool:
        """Return whether `directory` repeats its siblings' classes, as after extracting an archive twice."""
        child_names = set(map(get_base_name, self._list_class_like_children(directory)))
        repeats_siblings = child_names <= sibling_names and get_base_name(directory) not in child_names
        return repeats_siblings and self._contains_classes(directory)

    def _is_wrapper(self, directory: str, is_only_child: bool) -> bool:
        """Return whether `directory` merely contains other directories or images, and names no class."""
        name, parent = get_base_name(directory), get_parent_path(directory)
        if is_non_class_name(name):
            return is_only_child or self._contains_classes(directory)
        if not is_only_child:
            return False
        if normalize_name(name) in _PLACEHOLDER_CLASSES or name == get_base_name(parent):
            return True
        # As `cat` is in val/cat/images/.
        is_only_class_of_split = bool(self._roles[parent].split) and not self._list_class_like_children(directory)
        return not is_only_class_of_split and self._has_mostly_nested_images(directory)


def _assign_split_roles(split_directories: set[str], parent_role: DirectoryRole) -> dict[str, DirectoryRole]:
    """Return the roles of sibling split directories. In `train_cats` and `test_dogs`, the qualifier is a class."""
    qualifiers = {directory: get_non_split_tokens(get_base_name(directory)) for directory in split_directories}
    distinct_qualifier_count = len(set(qualifiers.values()) - {()})
    are_qualifiers_classes = 1 < distinct_qualifier_count < len(split_directories)

    roles = {}
    for directory, qualifier in qualifiers.items():
        name = get_base_name(directory)
        inherits_split = get_split_kind(parent_role.split) in ("test", get_split_kind(name))
        role = parent_role if inherits_split else parent_role._replace(split=normalize_split_name(name))
        if are_qualifiers_classes and qualifier:
            role = role._replace(class_path=(*role.class_path, "_".join(qualifier)))
        roles[directory] = role
    return roles
