"""Hash the files of a data set, and check that they are readable."""

import os
from functools import partial
from itertools import batched
from pathlib import Path

from dld_core.base.files import hash_file
from dld_core.base.progress import READING, Progress
from dld_core.base.worker_pool import MIN_FILES_FOR_WORKERS, map_in_workers
from dld_core.datasets.records import Dataset
from dld_core.images.decode import UnreadableImageError, find_file_problem, load_image
from dld_core.project.database.samples import SampleRow

_BATCH_SIZE = 100
_RETRY_DECODE_SIDE = 32  # in pixels


def inspect_files(dataset: Dataset, stored_rows: list[SampleRow], progress: Progress) -> list[SampleRow]:
    """Return a row without an id or a label for each entry of the manifest."""
    stored_by_path = {row.path: row for row in stored_rows if not row.missing}
    paths = [entry.path for entry in dataset.manifest.entries]
    batches = (
        [(path, stored_by_path.get(path)) for path in batch] for batch in batched(paths, _BATCH_SIZE, strict=False)
    )
    inspect_batch = partial(_inspect_batch, dataset.root.absolute())
    new_file_count = sum(path not in stored_by_path for path in paths)
    map_batches = map_in_workers if new_file_count >= MIN_FILES_FOR_WORKERS else map
    file_rows: list[SampleRow] = []
    progress(READING, 0, len(paths))
    for rows in map_batches(inspect_batch, batches):
        file_rows += rows
        progress(READING, len(file_rows), len(paths))
    return file_rows


def _inspect_batch(root: Path, batch: list[tuple[str, SampleRow | None]]) -> list[SampleRow]:
    return [_inspect_file(root, path, stored_row) for path, stored_row in batch]


def _inspect_file(root: Path, path: str, stored_row: SampleRow | None) -> SampleRow:
    """Hash and open the file, unless its size and modification time equal those of `stored_row`."""
    printable_path = path.encode(errors="replace").decode()
    if printable_path != path:
        return _make_unreadable_row(printable_path, "its name is not valid Unicode; rename it")
    file = os.path.join(root, path)
    try:
        stat = os.stat(file)
        if stored_row and (stored_row.size, stored_row.modified_ns) == (stat.st_size, stat.st_mtime_ns):
            if stored_row.problem:  # the cause may have been removed, such as a missing decoder
                load_image(Path(file), _RETRY_DECODE_SIDE)
            content, problem = stored_row.content, ""
        elif not os.path.isfile(file):
            return _make_unreadable_row(path, "not an ordinary file")
        else:
            content, problem = hash_file(file), find_file_problem(Path(file))
    except OSError as error:
        return _make_unreadable_row(path, f"the file cannot be opened ({error.strerror})")
    except UnreadableImageError as error:
        content = stored_row.content if stored_row else ""
        problem = str(error)
    return SampleRow(None, path, content, stat.st_size, stat.st_mtime_ns, problem)


def _make_unreadable_row(path: str, problem: str) -> SampleRow:
    return SampleRow(id=None, path=path, content="", size=0, modified_ns=0, problem=problem)
