"""Extract a ZIP or tar archive into the project."""

import gzip
import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from typing import IO

from dld_core.base import limits
from dld_core.base.errors import CuratorError
from dld_core.base.files import compute_cache_key, write_atomically
from dld_core.datasets.containers.directories import is_hidden

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_CORRUPT_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    NotImplementedError,  # an unsupported compression method
    EOFError,
    KeyError,
)
_ZIP_ENCRYPTED_FLAG = 0x1
_ZIP_UTF8_FLAG = 0x800
_RATIO_EXEMPT_BYTES = 1024**3  # the limit on the compression ratio applies only above this extracted size


def is_archive(path: Path) -> bool:
    """Return whether `path` is an existing file with the suffix of a ZIP or tar archive."""
    return path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_file()


def fingerprint_files(*files: Path) -> str:
    """Return a hash of the names, sizes and modification times of `files`, which are too large to hash by content."""
    return compute_cache_key([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def extract_archive(file: Path, extraction_directory: Path) -> Path:
    """Extract `file` into a subdirectory of `extraction_directory`, once per version, and return that subdirectory."""
    extract_members = _extract_zip if file.suffix.lower() == ".zip" else _extract_tar
    try:
        return extract_members(file, extraction_directory)
    except _CORRUPT_ARCHIVE_ERRORS as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise CuratorError(
            f"{file.name} cannot be unpacked ({reason}). Unpack it yourself and open the folder."
        ) from error


def _extract_zip(file: Path, extraction_directory: Path) -> Path:
    """Extract a ZIP archive. A symbolic link becomes a regular file that holds the link's target path."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        content_hash = compute_cache_key([(member.filename, member.CRC, member.file_size) for member in members])
        output_directory = extraction_directory / content_hash
        if output_directory.exists():
            return output_directory

        limits.check_limit(len(members), limits.MAX_ROWS, f"files in {file.name}")
        # zipfile never returns more bytes than a member declares.
        check_extracted_size(file, sum(member.file_size for member in members), extraction_directory)
        if any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members):
            raise CuratorError(f"{file.name} needs a password. Unpack it yourself and open the folder.")

        with write_atomically(output_directory, durable=False) as temporary_directory:
            temporary_directory.mkdir()
            for member in members:
                name = _decode_member_name(member)
                is_directory = name.endswith(("/", "\\"))
                with archive.open(member) as content:
                    _write_member(file, temporary_directory, name, None if is_directory else content)
    return output_directory


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    """Return the name of `member`. macOS and Linux tools write UTF-8 names without setting the UTF-8 flag."""
    has_unicode_path_field = member.filename != member.orig_filename.replace(os.sep, "/")  # zipfile has applied it
    if member.flag_bits & _ZIP_UTF8_FLAG or has_unicode_path_field:
        return member.filename
    utf8_name = member.filename.encode("cp437").decode(errors="replace")
    return member.filename if "\N{REPLACEMENT CHARACTER}" in utf8_name else utf8_name


def _extract_tar(file: Path, extraction_directory: Path) -> Path:
    """Extract a tar archive without its symbolic links and devices. It has no index, so limits apply per member."""
    output_directory = extraction_directory / fingerprint_files(file)
    if output_directory.exists():
        return output_directory
    with tarfile.open(file) as archive, write_atomically(output_directory, durable=False) as temporary_directory:
        temporary_directory.mkdir()
        total_bytes = 0
        for member_count, member in enumerate(archive, 1):
            limits.check_limit(member_count, limits.MAX_ROWS, f"files in {file.name}")
            if member.isdir():
                _write_member(file, temporary_directory, member.name, None)
            elif member.isfile():
                total_bytes += member.size
                check_extracted_size(file, total_bytes, extraction_directory, member.size)
                _write_member(file, temporary_directory, member.name, archive.extractfile(member))
            elif member.islnk():  # a hard link becomes a copy
                link_target = _resolve_member_path(file, temporary_directory, member.linkname)
                if not link_target.is_file():
                    continue
                target_bytes = link_target.stat().st_size
                total_bytes += target_bytes
                check_extracted_size(file, total_bytes, extraction_directory, target_bytes)
                if link_target != _resolve_member_path(file, temporary_directory, member.name):
                    with link_target.open("rb") as content:
                        _write_member(file, temporary_directory, member.name, content)
    return output_directory


def check_compression_ratio(file: Path, extracted_bytes: int) -> None:
    """Raise CuratorError if `file` expands to `extracted_bytes` by more than the allowed ratio."""
    if extracted_bytes > max(_RATIO_EXEMPT_BYTES, limits.MAX_ARCHIVE_RATIO * file.stat().st_size):
        raise CuratorError(
            f"{file.name} unpacks to more than {limits.MAX_ARCHIVE_RATIO} times its size, which is the limit."
        )


def check_extracted_size(
    file: Path, total_bytes: int, extraction_directory: Path, unwritten_bytes: int | None = None
) -> None:
    """Raise CuratorError if `total_bytes` exceeds a limit, or `unwritten_bytes` (default: all) the free disk space."""
    limits.check_limit(total_bytes, limits.MAX_ARCHIVE_BYTES, f"bytes in {file.name}")
    check_compression_ratio(file, total_bytes)
    extraction_directory.mkdir(parents=True, exist_ok=True)
    required_bytes = total_bytes if unwritten_bytes is None else unwritten_bytes
    if required_bytes > shutil.disk_usage(extraction_directory).free:
        raise CuratorError(
            f"Unpacking {file.name} needs {total_bytes / 1e9:.1f} GB, and the project's disk has less free."
        )


def _resolve_member_path(archive_file: Path, root: Path, member_name: str) -> Path:
    """Return the path of a member under `root`. Raise CuratorError if it would lie outside."""
    path = PureWindowsPath(member_name)  # parses both separators, and drive letters
    if path.anchor or ".." in path.parts:
        raise CuratorError(f"{archive_file.name} is refused: its entry {member_name} points outside the archive.")
    return root.joinpath(*path.parts)


def _write_member(archive_file: Path, root: Path, member_name: str, content: IO[bytes] | None) -> None:
    """Write a member under `root`, as a directory if `content` is None. Hidden members are skipped."""
    output_path = _resolve_member_path(archive_file, root, member_name)
    if any(map(is_hidden, output_path.relative_to(root).parts)):
        return
    if content is None:
        output_path.mkdir(parents=True, exist_ok=True)
        return
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with output_path.open("wb") as output:
        shutil.copyfileobj(content, output)
