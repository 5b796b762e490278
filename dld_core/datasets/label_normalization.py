"""Decide which spellings of a label denote one class."""

import re
import unicodedata
from collections import Counter, defaultdict
from functools import lru_cache

_ASCII_BY_FULLWIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # East Asian input methods type these
_COMMON_SPELLING_RATIO = 0.1  # a spelling is common from this fraction of the more frequent spelling's count


def normalize_whitespace(label: str) -> str:
    """Return `label` in Unicode NFC, stripped, with single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", label).split())


def fold_label(label: str) -> str:
    """Return the form that all spellings of one class share: `Cat ` gives "cat", and `1.0` gives "1"."""
    text = normalize_whitespace(label).translate(_ASCII_BY_FULLWIDTH).casefold()
    if re.fullmatch(r"-?\d(\.\d+)?e\+0\d", text) and float(text).is_integer():  # the format of numpy.savetxt
        return str(int(float(text)))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)  # pandas writes integers as floats in a column with blanks


@lru_cache(maxsize=65_536)
def get_label_key(label: str) -> str:
    """Return a key that compares labels across sources, so that the directory `00007` equals the cell `7`."""
    key = fold_label(label)
    if key.isdecimal():
        return key.lstrip("0") or "0"
    return key


def assign_class_names(counts: Counter[str], known_names: dict[str, str]) -> dict[str, str]:
    """Map each spelling in `counts` to a class name. The spellings in `known_names` keep their names."""
    normalized_counts: Counter[str] = Counter()
    for spelling, image_count in counts.items():
        normalized_counts[normalize_whitespace(spelling)] += image_count

    def get_naming_priority(spelling: str) -> tuple[object, ...]:
        """Sort key. The first spelling of a class becomes its name."""
        normalized = normalize_whitespace(spelling)
        is_other_notation = fold_label(spelling) != normalized.casefold()
        has_extra_whitespace = spelling != normalized
        return spelling not in known_names, is_other_notation, -counts[spelling], has_extra_whitespace, spelling

    def is_same_class(first: str, second: str) -> bool:
        """Spellings that fold alike are one class, except common ones such as `A` and `a`."""
        first, second = normalize_whitespace(first), normalize_whitespace(second)
        differ_in_case_only = first != second and first.casefold() == second.casefold()
        if not differ_in_case_only:
            return True
        smaller_count, larger_count = sorted((normalized_counts[first], normalized_counts[second]))
        are_both_common = smaller_count >= _COMMON_SPELLING_RATIO * larger_count
        return not (are_both_common and _differ_in_single_letters(first, second))

    spellings_by_fold = defaultdict(list)
    for spelling in sorted({*counts, *known_names}, key=get_naming_priority):
        spellings_by_fold[fold_label(spelling)].append(spelling)

    class_names = dict(known_names)
    for spellings in spellings_by_fold.values():
        for index, spelling in enumerate(spellings):
            if spelling in class_names:
                continue
            # Try the spellings that differ only in whitespace first.
            normalized = normalize_whitespace(spelling)
            predecessors = sorted(spellings[:index], key=lambda other: normalize_whitespace(other) != normalized)
            matching_names = (class_names[other] for other in predecessors if is_same_class(other, spelling))
            class_names[spelling] = next(matching_names, spelling)
    return class_names


def find_case_variants(class_names: list[str]) -> list[list[str]]:
    """Return the groups of `class_names` that differ only in case or whitespace."""
    groups = defaultdict(list)
    for name in class_names:
        groups[normalize_whitespace(name).casefold()].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _differ_in_single_letters(first: str, second: str) -> bool:
    """Return True for `A` and `a`, or `letter_A` and `letter_a`, and False for `Cat` and `cat`."""
    word_pairs = zip(re.findall(r"[^\W\d_]+", first), re.findall(r"[^\W\d_]+", second), strict=False)
    return all(len(first_word) == 1 for first_word, second_word in word_pairs if first_word != second_word)
