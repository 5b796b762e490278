"""Detect segmentation masks, which are image files but not samples."""

import re
from collections import defaultdict
from itertools import permutations
from pathlib import Path

from dld_core.datasets.containers.directories import (
    DirectoryListing,
    get_base_name,
    get_parent_path,
    get_stem,
    get_suffix,
)
from dld_core.datasets.name_parsing import has_keyword, parse_keywords, tokenize_name
from dld_core.images.decode import UnreadableImageError, load_image

_MASK_KEYWORDS = parse_keywords("mask masks segmentation segmentations seg trimaps gt label labels annotations ann")
_PHOTO_KEYWORDS = parse_keywords("image images img imgs jpegimages photos rgb")
_NON_MASK_PREFIXES = ("seg", "no", "without", "with")  # `seg_train` is a split, and `with_mask` a class
_MASK_STEM_PATTERN = re.compile(r"(?P<photo_stem>.+?)[-_. ](mask|seg|segmentation|gt|label)([-_ ]?\d+)?", re.IGNORECASE)
_WORD_ENDING_PATTERN = re.compile(r"[-_. ][A-Za-z]+$")
_MASK_PREFIX_PATTERN = re.compile(r"(mask|seg|gt|label)(?P<separator>[-_. ]?)", re.IGNORECASE)
_MIN_PAIR_COUNT = 3
_MAX_MASK_COLORS = 32  # a mask has one color for each kind of region, and a photo has thousands
_SAMPLE_SIZE = 20  # images whose pixels are inspected


def find_masks(listing: DirectoryListing) -> set[str]:
    """Return the images that are masks of other images. The class `mask` beside `no_mask` holds photos."""
    named_masks = _find_masks_by_keyword(listing)
    other_images = [image for image in listing.images if image not in named_masks]
    return named_masks | _find_masks_by_pixels(listing.root, other_images)


def _find_masks_by_pixels(root: Path, images: list[str]) -> set[str]:
    """Find masks that lie beside their photos under a derived name: `1.png`, `1_lesion.png` or `mask_1.png`.

    The images that are named by one rule are masks if they have few colors and their photos' sizes, and the photos
    have many colors.
    """
    images_by_stem: dict[str, list[str]] = defaultdict(list)  # by path without the suffix
    for image in images:
        images_by_stem[image.rpartition(".")[0]].append(image)

    photos_by_rule: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)  # the photo of each possible mask
    for stem_path, same_stem_images in images_by_stem.items():
        if len(same_stem_images) > 1:
            for image, other in permutations(same_stem_images, 2):
                photos_by_rule["suffix", get_suffix(image), get_suffix(other)][image] = other
        for affix, photo_stem_path in _list_photo_stems(stem_path):
            if photos := images_by_stem.get(photo_stem_path):
                photos_by_rule["affix", affix][same_stem_images[0]] = photos[0]

    masks: set[str] = set()
    for photo_by_mask in photos_by_rule.values():
        if len(photo_by_mask) >= _MIN_PAIR_COUNT and _are_mask_photo_pairs(root, list(photo_by_mask.items())):
            masks.update(photo_by_mask)
    return masks


def _list_photo_stems(stem_path: str) -> list[tuple[str, str]]:
    """Return (affix, the photo's path without its suffix) for each way in which `stem_path` may be derived."""
    directory, separator, stem = stem_path.rpartition("/")
    photo_stems = []
    if match := _WORD_ENDING_PATTERN.search(stem):
        photo_stems.append((match[0], stem[: match.start()]))
    if match := _MASK_PREFIX_PATTERN.match(stem):
        remainder = stem[match.end() :]
        photo_stems.append((match[0], remainder))
        photo_stems += [(match[0], keyword + match["separator"] + remainder) for keyword in _PHOTO_KEYWORDS]
    return [(affix, directory + separator + photo_stem) for affix, photo_stem in photo_stems]


def _are_mask_photo_pairs(root: Path, pairs: list[tuple[str, str]]) -> bool:
    """Return whether in every sampled (mask, photo) pair the sizes are equal, and only the mask has few colors."""
    try:
        for mask_path, photo_path in pairs[:: 1 + len(pairs) // _SAMPLE_SIZE]:
            mask = load_image(root / mask_path)
            if not mask.getcolors(_MAX_MASK_COLORS):
                return False
            photo = load_image(root / photo_path)
            if photo.size != mask.size or photo.getcolors(_MAX_MASK_COLORS):
                return False
    except UnreadableImageError:
        return False
    return True


def _find_masks_by_keyword(listing: DirectoryListing) -> set[str]:
    """Find masks whose directory or file name has a keyword such as `masks`."""
    # By mask directory, or "" for none: the stem of the photo that each possible mask belongs to.
    candidate_groups: dict[str, dict[str, str]] = defaultdict(dict)
    photo_stems = set()
    mask_directories = {
        directory: _find_mask_directory(directory) for directory in set(map(get_parent_path, listing.images))
    }
    for image in listing.images:
        stem, mask_directory = get_stem(image), mask_directories[get_parent_path(image)]
        if match := _MASK_STEM_PATTERN.fullmatch(stem):
            candidate_groups[mask_directory][image] = match["photo_stem"]
        elif mask_directory and tokenize_name(get_base_name(mask_directory))[0] not in _NON_MASK_PREFIXES:
            candidate_groups[mask_directory][image] = stem
        else:
            photo_stems.add(stem)

    photo_directory_keys = {
        _get_pairing_key(directory, _PHOTO_KEYWORDS)
        for directory in listing.directories
        if has_keyword(get_base_name(directory), _PHOTO_KEYWORDS)
    }
    masks: set[str] = set()
    for mask_directory, candidates in candidate_groups.items():
        paired_images = [image for image, photo_stem in candidates.items() if photo_stem in photo_stems]
        if len(paired_images) <= len(candidates) / 2:
            continue
        has_photo_directory = (
            mask_directory and _get_pairing_key(mask_directory, _MASK_KEYWORDS) in photo_directory_keys
        )
        if has_photo_directory or _have_few_colors(listing.root, paired_images):
            masks.update(candidates)
    return masks


def _find_mask_directory(directory: str) -> str:
    """Return the shortest prefix of the path `directory` whose last name has a mask keyword, or ""."""
    directory_names = directory.split("/")
    for depth, name in enumerate(directory_names, 1):
        if has_keyword(name, _MASK_KEYWORDS):
            return "/".join(directory_names[:depth])
    return ""


def _get_pairing_key(directory: str, keywords: frozenset[str]) -> tuple[str, ...]:
    """Return the parent and the name's tokens without `keywords`, so that `val_masks` pairs with `val_images`."""
    tokens = tokenize_name(get_base_name(directory))
    return get_parent_path(directory), *(token for token in tokens if token not in keywords)


def _have_few_colors(root: Path, images: list[str]) -> bool:
    """Return whether every image in a sample of `images` has as few colors as a mask."""
    sampled_images = images[:: 1 + len(images) // _SAMPLE_SIZE]
    try:
        return all(load_image(root / image).getcolors(_MAX_MASK_COLORS) for image in sampled_images)
    except UnreadableImageError:
        return False
