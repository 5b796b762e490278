"""The stated limits on input. docs/formats.md lists them."""

from dld_core.base.errors import CuratorError

MAX_PIXELS = 250_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 1_000
MAX_CLASSES = 25_000
MAX_LABEL_LENGTH = 1_000
MAX_LABEL_FILE_BYTES = 2 * 1024**3
MAX_ARCHIVE_BYTES = 500 * 1024**3
MAX_ARCHIVE_RATIO = 200  # extracted size / compressed size, for archives that extract to more than 1 GiB
MAX_EMBEDDING_WIDTH = 16_384


def check_limit(count: int, limit: int, plural_noun: str) -> None:
    """Raise `CuratorError` if `count` exceeds `limit`."""
    if count > limit:
        raise CuratorError(f"Too many {plural_noun}: the limit is {limit:,}.")
