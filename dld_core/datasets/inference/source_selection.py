"""Rank the candidate label sources, and select the best one or raise AmbiguousInputError."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.datasets.inference.label_sources import LabelSource, Weight
from dld_core.datasets.label_normalization import get_label_key
from dld_core.datasets.name_parsing import has_keyword, normalize_name

AMBIGUITY_RATIO = 0.85  # a runner-up with this fraction of the best score makes the layout ambiguous
_MIN_REGION_AGREEMENT = 0.9
_EXPLICIT_LABEL_KEYWORDS = {"label", "labels", "target", "y", "gt", "truth", "choice"}  # unlike `class` or `category`
_MAX_RANKED_SOURCES = 24  # the comparison is quadratic in their number
_CORROBORATION_FACTOR = 0.3  # an equivalent source of another kind adds this fraction of its weight


@dataclass
class Candidate:
    """A group of label sources that give equivalent labels."""

    source: LabelSource  # the member whose labels are used
    equivalent_sources: list[LabelSource]  # all members, by descending weight
    score: float = 0.0

    @property
    def strongest_source(self) -> LabelSource:
        return self.equivalent_sources[0]

    @property
    def weight(self) -> float:
        return self.strongest_source.weight

    @property
    def is_plausible(self) -> bool:
        return self.strongest_source.is_plausible

    @property
    def is_selectable(self) -> bool:
        """Whether it is worth offering as an answer: it has some weight, and at least two classes."""
        return self.weight > 0 and len(self.source.class_keys) > 1


def rank_sources(sources: list[LabelSource], images_needing_labels: set[str]) -> list[Candidate]:
    """Complete each source from the others, group the equivalent ones, and return the groups, best first."""
    sources = [source for source in sources if source.label_keys or source.metadata]
    sources = sorted(sources, key=lambda source: -source.weight)[:_MAX_RANKED_SOURCES]
    candidates: list[Candidate] = []
    for partial_source in sources:
        source = complete_source(partial_source, sources)
        for candidate in candidates:
            if _are_equivalent(candidate.strongest_source, source):
                candidate.equivalent_sources.append(source)
                break
        else:
            candidates.append(Candidate(source, [source]))

    for candidate in candidates:
        candidate.source = _select_representative(candidate.equivalent_sources)
        candidate.score = _score_candidate(candidate, images_needing_labels)
    return sorted(candidates, key=lambda candidate: (not candidate.is_plausible, -candidate.score))


def select_best_candidate(candidates: list[Candidate]) -> Candidate:
    """Return the first of the ranked `candidates`, unless another scores nearly as high or conflicts with it."""
    best, *runners_up = candidates
    if best.is_plausible:
        runners_up = [candidate for candidate in runners_up if candidate.is_plausible]
    competitors = [
        candidate
        for candidate in runners_up
        if candidate.score >= AMBIGUITY_RATIO * best.score or _are_in_conflict(best, candidate)
    ]
    if competitors:
        raise build_ambiguity_error([best, *competitors])
    return best


def build_ambiguity_error(candidates: list[Candidate], message: str = "") -> AmbiguousInputError:
    """Return an error with one answer per candidate. An answer omits the options that all candidates share."""
    sources = [candidate.source for candidate in candidates]
    choices = [source.choice for source in sources]
    option_names = {name for choice in choices for name in choice}
    differing_names = {name for name in option_names if len({choice.get(name) for choice in choices}) > 1}
    if not message and differing_names == {"label_column"}:
        columns = ", ".join(choice["label_column"] for choice in choices)
        message = f"Which column of {choices[0]['labels_from']} holds the labels: {columns}?"
    elif not message:
        descriptions = "; or ".join(source.description for source in sources[:4])
        message = f"Which holds the labels: {descriptions}?"
    answers = [{name: choice[name] for name in choice if name in differing_names} or choice for choice in choices]
    captions = [f"From {source.description} ({source.format_summary()})" for source in sources]
    return AmbiguousInputError(message, answers, captions)


def complete_source(source: LabelSource, other_sources: list[LabelSource]) -> LabelSource:
    """Add labels for the images that `source` omits, from sources with its classes, as val.txt beside train/."""
    if not source.is_plausible:
        return source
    for other in other_sources:
        added_labels = {image: other.labels[image] for image in other.labels.keys() - source.labels.keys()}
        if not any(added_labels.values()) or not _can_complete(source, other, added_labels):
            continue
        spelling_by_key = {key: source.labels[image] for image, key in source.label_keys.items()}
        if "directories" in (source.kind, other.kind):  # the directory `00007` and the cell `7` are one class
            added_labels = {
                image: spelling_by_key.get(get_label_key(label), label) for image, label in added_labels.items()
            }
        if other.kind == "filenames":  # file names add no new classes
            added_labels = {
                image: label for image, label in added_labels.items() if get_label_key(label) in spelling_by_key
            }
        added_metadata = {image: other.metadata[image] for image in added_labels.keys() & other.metadata.keys()}
        source = replace(
            source,
            description=f"{source.description}, and for other images from {other.description}",
            labels=source.labels | added_labels,
            metadata=added_metadata | source.metadata,
            notes=source.notes + other.notes,
            used_columns=source.used_columns | other.used_columns,
        )
    return source


def _select_representative(equivalent_sources: list[LabelSource]) -> LabelSource:
    """Return the source that labels the most images. Class directories win ties, unless numbers would replace words."""
    strongest = equivalent_sources[0]

    def get_preference(source: LabelSource) -> tuple[object, ...]:
        is_class_directories = source.kind == "directories" and source.weight >= Weight.CODE_DIRECTORIES
        has_preferred_spelling = is_class_directories and (strongest.is_numeric or not source.is_numeric)
        coverage = len(source.label_keys), len(source.metadata)
        is_readable = not source.is_numeric, not source.is_id_column
        return source.is_plausible, coverage, has_preferred_spelling, source.weight, is_readable

    return max(equivalent_sources, key=get_preference)


def _score_candidate(candidate: Candidate, images_needing_labels: set[str]) -> float:
    """Return the weight, plus corroboration, times the square root of the fraction of images covered."""
    strongest, *others = candidate.equivalent_sources
    corroborating_weight = max((source.weight for source in others if source.kind != strongest.kind), default=0.0)
    covered_images = candidate.source.label_keys.keys() | candidate.source.metadata.keys()
    if strongest.weight >= Weight.LABEL_COLUMN:  # in such a column, a blank cell states "unlabeled"
        covered_images |= candidate.source.labels.keys()
    coverage = (len(images_needing_labels & covered_images) + 1) / (len(images_needing_labels) + 1)
    # With the root, a table of half the images still outranks directories that happen to hold them all.
    return (strongest.weight + _CORROBORATION_FACTOR * corroborating_weight) * coverage**0.5


def _can_complete(source: LabelSource, other: LabelSource, added_labels: dict[str, str]) -> bool:
    """Return whether `other` labels further images in the same sense as `source`."""
    is_same_non_table_kind = other.kind == source.kind and source.kind != "table"
    if is_same_non_table_kind or source.used_columns.keys() & other.used_columns.keys():
        return False
    if _has_label_column_of(source, other) or _has_label_column_of(other, source):
        # A column that both tables have holds the labels in both or in neither.
        return other.choice.get("label_column") == source.choice.get("label_column") and other.is_plausible

    added_keys = [get_label_key(label) for label in added_labels.values() if label]
    if sum(key in source.class_keys for key in added_keys) < len(added_keys) / 2:
        return False
    if other.labels_regions and source.kind == "directories" and not other.is_numeric:
        # In ImageNet, the validation images are labeled only by their boxes.
        return source.class_keys.issuperset(added_keys) and _measure_agreement(source, other) >= _MIN_REGION_AGREEMENT
    if other.is_numeric:  # any two columns of small numbers share values, so more evidence is needed
        are_both_strong = _is_strong(source) and _is_strong(other)
        return are_both_strong and (other.kind == "table" or _measure_agreement(source, other) > 0.5)
    return other.is_plausible or other.kind in ("filenames", "directories")


def _is_strong(source: LabelSource) -> bool:
    return source.weight >= (Weight.SUBJECT_COLUMN if source.kind == "table" else Weight.CODE_DIRECTORIES)


def _has_label_column_of(source: LabelSource, other: LabelSource) -> bool:
    """Return whether a table of `source` has a heading equal to the label column of `other`."""
    label_column = other.choice.get("label_column")
    return any(table.has_header and label_column in table.columns for table in source.used_columns)


def _pair_label_keys(first: LabelSource, second: LabelSource) -> Iterator[tuple[str, str]]:
    """Yield both label keys for each image that both sources label."""
    second_keys = second.label_keys
    return ((key, second_keys[image]) for image, key in first.label_keys.items() if image in second_keys)


def _measure_agreement(first: LabelSource, second: LabelSource) -> float:
    """Return the fraction of shared images with equal labels, or 1 if there are none."""
    pairs = list(_pair_label_keys(first, second))
    return sum(first_key == second_key for first_key, second_key in pairs) / len(pairs) if pairs else 1.0


def _test_functional_dependencies(first: LabelSource, second: LabelSource) -> tuple[bool, bool]:
    """Return whether the class in `first` determines the class in `second`, and whether the converse holds."""
    pairs = list(_pair_label_keys(first, second))
    distinct_pairs = set(pairs)
    if len(distinct_pairs) < 2 or len(pairs) < 2 * len(distinct_pairs):  # rarely repeated classes depend by chance
        return False, False
    first_keys, second_keys = map(set, zip(*distinct_pairs, strict=True))
    return len(first_keys) == len(distinct_pairs), len(second_keys) == len(distinct_pairs)


def _are_equivalent(first: LabelSource, second: LabelSource) -> bool:
    """Return whether one source's images include the other's, with equal labels or as class names and class ids."""
    first_images, second_images = first.label_keys.keys(), second.label_keys.keys()
    if not first_images or not second_images or not (first_images <= second_images or second_images <= first_images):
        return False
    if all(first_key == second_key for first_key, second_key in _pair_label_keys(first, second)):
        return True
    if first.is_numeric == second.is_numeric:
        is_same_table = not first.used_columns.keys().isdisjoint(second.used_columns)
        if not is_same_table or not (first.is_id_column != second.is_id_column or _are_names_and_slugs(first, second)):
            return False
    return all(_test_functional_dependencies(first, second))


def _are_names_and_slugs(first: LabelSource, second: LabelSource) -> bool:
    """Return True for a column of names such as `Fruit fly` and one of their slugs such as `fruit_fly`."""
    pairs = _pair_label_keys(first, second)
    return all(normalize_name(first_key) == normalize_name(second_key) for first_key, second_key in pairs)


def _is_refined_by(coarse: LabelSource, fine: LabelSource) -> bool:
    """Return whether two columns are ranks of a taxonomy, as `class` and `species` are, and neither is the label."""
    if fine.weight < Weight.SUBJECT_COLUMN or has_keyword(
        coarse.choice.get("label_column", "label"), _EXPLICIT_LABEL_KEYWORDS
    ):
        return False
    return len(coarse.class_keys) < len(fine.class_keys) and _test_functional_dependencies(fine, coarse)[0]


def _are_in_conflict(first: Candidate, second: Candidate) -> bool:
    """Return whether two sources both evidently hold classes and differ, so that weight alone must not decide."""
    stronger, weaker = sorted((first.strongest_source, second.strongest_source), key=lambda source: -source.weight)
    if stronger.kind not in ("table", "sidecars"):
        return False
    if weaker.kind == "filenames" or weaker.weight < Weight.CODE_DIRECTORIES:
        return False
    if stronger.choice["labels_from"] == weaker.choice["labels_from"]:
        return _is_refined_by(stronger, weaker)
    if stronger.label_keys.keys().isdisjoint(weaker.label_keys):
        return False
    if weaker.kind == "directories" and stronger.is_indirect:
        return True
    is_imagefolder = any(
        table.stem == "metadata" and table.path_column == "file_name" for table in stronger.used_columns
    )
    if is_imagefolder and weaker.kind == "directories" and stronger.weight >= Weight.CLASS_COLUMN:
        return False  # in Hugging Face's format, the metadata takes precedence

    shared_class_count = len(stronger.class_keys & weaker.class_keys)
    if shared_class_count > min(len(stronger.class_keys), len(weaker.class_keys)) / 2:
        return not stronger.is_numeric or _measure_agreement(stronger, weaker) > 0.5
    # A column may refine the class directories, as breeds refine species, or group them.
    is_class_directories = weaker.kind == "directories" and weaker.weight >= Weight.WORD_DIRECTORIES
    is_hierarchy = any(_test_functional_dependencies(stronger, weaker))
    return is_class_directories and stronger.weight < Weight.LABEL_COLUMN and is_hierarchy
