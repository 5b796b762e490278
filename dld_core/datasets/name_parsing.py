"""Tokenize the names of directories, files and columns, and classify them by keyword."""

import re
import unicodedata
from functools import lru_cache

from dld_core.datasets.records import SPLITS


def parse_keywords(text: str) -> frozenset[str]:
    """Return the whitespace-separated words of `text`."""
    return frozenset(text.split())


_KEYWORDS_BY_SPLIT_KIND = {
    "train": parse_keywords(
        "train training trainval trn entrenamiento entrainement apprentissage treino treinamento 训练 训练集"
    ),
    "val": parse_keywords(
        "val valid validation validate validating dev validacion validación validação validierung 验证 验证集"
    ),
    "test": parse_keywords("test testing tst eval evaluation holdout heldout prueba teste 测试 测试集"),
    "predict": parse_keywords("pred predict prediction inference"),
}
_SPLIT_KIND_BY_KEYWORD = {keyword: kind for kind, keywords in _KEYWORDS_BY_SPLIT_KIND.items() for keyword in keywords}

# Generic names of a directory that contains images.
_CONTAINER_KEYWORDS = parse_keywords(
    "image images img imgs photo photos picture pictures pic pics bilder fotos data dataset datasets set sets file "
    "files all raw original originals resized processed preprocessed augmented cropped jpg jpeg jpegimages png tif "
    "input sample samples example examples download downloads upload uploads archive dcim thumbnails frames new old"
)
# Tokens that add no meaning to a split keyword, as in `test_images` or `train_list`.
_SPLIT_FILLER_KEYWORDS = _CONTAINER_KEYWORDS | parse_keywords(
    "split list lists label labels labeled labelled annotations public private final full v x y"
)
# A split keyword and a filler without a separator, as in `trainset`.
_CONCATENATED_SPLIT_PATTERN = re.compile(
    f"({'|'.join(_SPLIT_KIND_BY_KEYWORD)})({'|'.join(_SPLIT_FILLER_KEYWORDS - {'x', 'y', 'v'})})"
)
# With a number or a letter, these identify how images were acquired, not what they show.
_ACQUISITION_KEYWORDS = _CONTAINER_KEYWORDS | parse_keywords(
    "part batch chunk shard fold folder dir vol volume disk drive page run round session day week month year site "
    "centre center hospital lab camera cam scanner device source video vid clip seq sequence frame patient pat subject "
    "subj case study series slide plate scan user annotator export version v lot roll canon apple nikon gopro media"
)
# Tokens that cameras and programs put into the file names that they generate.
_GENERATED_NAME_KEYWORDS = _ACQUISITION_KEYWORDS | parse_keywords(
    "im dsc dscn dscf dji pxl mvimg gopr imgp screenshot screen shot whatsapp at am pm wa copy of edited untitled "
    "tile patch crop aug capture snapshot rf id"
)
_UNLABELED_KEYWORDS = parse_keywords(
    "unlabeled unlabelled nolabel nolabels unsorted unclassified uncategorized uncategorised unannotated "
    "todo tolabel tosort tobelabeled tobelabelled notlabeled notlabelled"
)

_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TOKEN_PATTERN = re.compile(r"[^\W\d_]+|\d+")  # a run of letters, or of digits
_DATE_PREFIX_PATTERN = re.compile(r"(19|20)\d\d([-_. ]?[01]\d([-_. ]?[0-3]\d)?)?(?!\d)")
_NUMBER_PATTERN = re.compile(r"\s*[+-]?\d+(\.\d*)?([eE][+-]\d+)?\s*")


@lru_cache(maxsize=65_536)
def tokenize_name(name: str) -> tuple[str, ...]:
    """Split `name` into lowercase words and numbers: `trainSet_2` gives ("train", "set", "2")."""
    spaced_name = _CAMEL_CASE_BOUNDARY.sub(" ", unicodedata.normalize("NFKC", name)).casefold()
    tokens: list[str] = []
    for token in _TOKEN_PATTERN.findall(spaced_name):
        if concatenation := _CONCATENATED_SPLIT_PATTERN.fullmatch(token):
            tokens += concatenation.groups()
        else:
            tokens.append(token)
    return tuple(tokens)


def has_keyword(name: str, keywords: frozenset[str] | set[str]) -> bool:
    """Return whether any token of `name` is in `keywords`."""
    return not keywords.isdisjoint(tokenize_name(name))


def normalize_name(name: str) -> str:
    """Return `name` in lowercase, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


@lru_cache(maxsize=65_536)
def get_split_kind(name: str) -> str:
    """Return "train", "val", "test" or "predict" if `name` mentions exactly that kind of split, else ""."""
    tokens = (*tokenize_name(name), normalize_name(name))
    kinds = {_SPLIT_KIND_BY_KEYWORD[token] for token in tokens if token in _SPLIT_KIND_BY_KEYWORD}
    if kinds == {"train", "val"}:
        return "train"
    return kinds.pop() if len(kinds) == 1 else ""


def get_non_split_tokens(name: str) -> tuple[str, ...]:
    """Return the tokens that carry meaning beyond the split: none for `test_images2`, ("cats",) for `train_cats`."""
    if normalize_name(name) in _SPLIT_KIND_BY_KEYWORD:
        return ()

    def is_meaningful(token: str) -> bool:
        is_keyword = token in _SPLIT_KIND_BY_KEYWORD or token in _SPLIT_FILLER_KEYWORDS
        return not is_keyword and not token.isdigit() and len(token) > 1

    return tuple(filter(is_meaningful, tokenize_name(name)))


@lru_cache(maxsize=65_536)
def get_exact_split_kind(name: str) -> str:
    """Return the split kind if `name` denotes a split and nothing else, else ""."""
    return "" if get_non_split_tokens(name) else get_split_kind(name)


def normalize_split_name(name: str) -> str:
    """Keep a standard split name as it is spelled, and map any other name to its split kind or ""."""
    return name if name.lower() in SPLITS else get_split_kind(name)


def is_container_name(name: str) -> bool:
    """Return whether `name` is generic, as `images` and `raw_data` are."""
    tokens = tokenize_name(name)
    return bool(tokens) and _CONTAINER_KEYWORDS.issuperset(tokens)


def is_non_class_name(name: str) -> bool:
    """Return whether `name` denotes a container or an acquisition batch: `images`, `batch 3`, `2024-05-01`."""
    if is_container_name(name) or _DATE_PREFIX_PATTERN.match(name):
        return True
    tokens = tokenize_name(name)
    words = [token for token in tokens if not token.isdigit() and (len(token) > 1 or token == "v")]
    has_index = len(words) < len(tokens)  # the 3 of `batch 3`, or the A of `site_A`
    return bool(words) and has_index and _ACQUISITION_KEYWORDS.issuperset(words)


def is_generated_name(word: str) -> bool:
    """Return whether `word` is one that cameras and programs put into file names, such as `DSC`."""
    return _GENERATED_NAME_KEYWORDS.issuperset(tokenize_name(word))


def is_unlabeled_name(name: str) -> bool:
    """Return whether `name` marks images without a label, as `unsorted_images` does."""
    remainder = "".join(token for token in tokenize_name(name) if token not in _CONTAINER_KEYWORDS)
    return remainder in _UNLABELED_KEYWORDS


def is_number(text: str) -> bool:
    """Return whether `text` is a decimal number, with optional surrounding whitespace."""
    return bool(_NUMBER_PATTERN.fullmatch(text))
