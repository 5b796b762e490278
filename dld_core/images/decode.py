"""Decode an image file as a viewer would display it."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from dld_core.base import limits
from dld_core.base.errors import CuratorError
from dld_core.images.bit_depth import IntensityRange, choose_intensity_range, measure_value_range, scale_to_uint8
from dld_core.images.color import convert_to_srgb, remove_transparency

HEIF_SUFFIXES = {".heic", ".heif", ".hif"}
IMAGE_SUFFIXES = HEIF_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".jp2", ".png", ".apng", ".gif", ".bmp", ".webp"),
    *(".tif", ".tiff", ".avif", ".avifs", ".ppm", ".pgm", ".pbm"),
}
# An allowlist, because Pillow passes some other formats, such as EPS, to external programs.
PILLOW_FORMATS = ["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "PPM", "JPEG2000"]
if find_spec("pillow_heif"):
    import pillow_heif

    pillow_heif.register_heif_opener()
    PILLOW_FORMATS.append("HEIF")

Image.MAX_IMAGE_PIXELS = limits.MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.")  # invalid metadata is no error while the pixels decode

_END_MARKERS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_HIGH_BIT_DEPTH_SUFFIXES = {".png", ".tif", ".tiff", ".pgm", ".jp2"}
_INTENSITY_SAMPLE_SIZE = 200  # files; enough to include the brightest kind of image, and read within seconds
_MAX_LOSSLESS_THUMBNAIL_SIDE = 128  # pixels; the browser enlarges such thumbnails, and JPEG artifacts with them
# Pillow's raw modes for 16-bit color, each with the mode of the opposite byte order.
_BYTE_SWAPPED_RAW_MODES = {
    f"{mode};16{byte_order}": f"{mode};16{opposite_order}"
    for mode in ("RGB", "RGBA")
    for byte_order, opposite_order in (("B", "L"), ("L", "B"), ("N", "B" if sys.byteorder == "little" else "L"))
}
_TRANSPOSE_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImageError(CuratorError):
    """A file cannot be decoded. The message is the reason, without the file's name."""


def find_file_problem(path: Path) -> str:
    """Return why the file is not a complete image, or "". A file with its format's end marker is not decoded."""
    try:
        with _open_image(path) as source:
            if not _has_end_marker(path, source.format or ""):
                source.draft(None, (1, 1))
                source.load()
        return ""
    except Exception as error:
        return _describe_decode_error(path, error)


def _has_end_marker(path: Path, image_format: str) -> bool:
    if not (end_marker := _END_MARKERS.get(image_format)):
        return False
    with path.open("rb") as stream:
        stream.seek(-len(end_marker), io.SEEK_END)
        return stream.read() == end_marker


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the shorter and the longer side in pixels, from the header alone."""
    try:
        with _open_image(path) as source:
            return min(source.size), max(source.size)
    except Exception as error:
        raise UnreadableImageError(_describe_decode_error(path, error)) from error


def find_intensity_range(files: list[Path]) -> IntensityRange | None:
    """Return one range for all images of more than 8 bits, from an evenly spaced sample; None if it has none."""
    candidates = [file for file in files if file.suffix.lower() in _HIGH_BIT_DEPTH_SUFFIXES]
    value_ranges = []
    for path in candidates[:: 1 + len(candidates) // _INTENSITY_SAMPLE_SIZE]:
        with suppress(Exception), _open_image(path) as source:  # unreadable files are skipped
            if (values := _read_high_bit_depth_values(source, path)) is not None:
                value_ranges.append(measure_value_range(values))
    return choose_intensity_range(value_ranges) if value_ranges else None


def load_image(path: Path, min_side: int | None = None, intensity_range: IntensityRange | None = None) -> Image.Image:
    """Decode a file to an upright sRGB image, or raise UnreadableImageError.

    With `min_side`, a large image is reduced, but its shorter side stays at least that many pixels.
    `intensity_range` is the data set's range for images of more than 8 bits; without it, each uses its own.
    The result's `info["full_size"]` is the upright (width, height) before any reduction.
    """
    try:
        with _open_image(path) as source:
            width, height = source.size
            if min_side:
                source.draft(None, (min_side, min_side))
            high_bit_depth_values = _read_high_bit_depth_values(source, path)
            source.load()
            orientation = _read_exif_orientation(source)
            image = source
            if high_bit_depth_values is not None:
                image = _convert_to_8_bits(source, high_bit_depth_values, intensity_range)
            image = remove_transparency(image)
            if min_side and (reduction := min(image.size) // (2 * min_side)) > 1:
                image = image.reduce(reduction)
            image = convert_to_srgb(image, source.info.get("icc_profile"))
    except Exception as error:  # each decoder has its own exception types
        raise UnreadableImageError(_describe_decode_error(path, error)) from error
    if orientation in _TRANSPOSE_BY_EXIF_ORIENTATION:
        image = image.transpose(_TRANSPOSE_BY_EXIF_ORIENTATION[orientation])
    swaps_axes = 5 <= orientation <= 8
    image.info["full_size"] = (height, width) if swaps_axes else (width, height)
    return image


def encode_thumbnail(path: Path, side: int, intensity_range: IntensityRange | None = None) -> tuple[bytes, str]:
    """Fit the image within a square of `side` pixels, and return its encoded bytes and their media type."""
    image = load_image(path, side, intensity_range)
    image.thumbnail((side, side), Image.Resampling.HAMMING)  # as sharp as bicubic when shrinking, in half the time
    image_format = "png" if max(image.size) <= _MAX_LOSSLESS_THUMBNAIL_SIDE else "jpeg"
    encoded = io.BytesIO()
    image.save(encoded, image_format, quality=90)
    return encoded.getvalue(), f"image/{image_format}"


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    # Given a path instead of a stream, Pillow memory-maps uncompressed files, and then corrupts a rotated TIFF.
    with path.open("rb") as stream, Image.open(stream, formats=PILLOW_FORMATS) as image:
        if image.width * image.height > limits.MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


def _read_exif_orientation(source: Image.Image) -> int:
    """Return the orientation tag, or 1 (upright) if it is missing or the EXIF data is invalid."""
    try:
        return int(source.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return 1


def _describe_decode_error(path: Path, error: Exception) -> str:
    """Return the reason that annotators read beside the file's name."""
    if isinstance(error, Image.DecompressionBombError):
        return f"larger than the limit of {limits.MAX_PIXELS // 10**6} megapixels"
    if isinstance(error, MemoryError):
        return "there was not enough memory to open it; close other programs and read the folder again"
    if isinstance(error, UnidentifiedImageError):
        if path.stat().st_size == 0:
            return "the file is empty"
        if path.suffix.lower() in HEIF_SUFFIXES and "HEIF" not in PILLOW_FORMATS:
            return 'HEIC needs the heic extra: run pip install ".[heic]" in the DLD Curator folder'
        return "not an image, or its header is damaged"
    if isinstance(error, OSError) and error.strerror:
        return f"the file cannot be opened ({error.strerror})"
    return f"the image is damaged ({str(error) or type(error).__name__})"


def _read_high_bit_depth_values(source: Any, path: Path) -> np.ndarray | None:
    """Return the pixel values if `source` has more than 8 bits per channel, else None. It must not be loaded yet."""
    if source.mode.startswith("I") or source.mode == "F":
        return np.asarray(source)
    if not source.tile or not all(_get_raw_mode(tile) in _BYTE_SWAPPED_RAW_MODES for tile in source.tile):
        return None
    # Pillow keeps only the high bytes of 16-bit color. Decoding with the opposite byte order gives the low bytes.
    swapped_source: Any
    with _open_image(path) as swapped_source:
        swapped_source.tile = [_swap_byte_order(tile) for tile in swapped_source.tile]
        high_bytes, low_bytes = np.asarray(source), np.asarray(swapped_source)
    return (high_bytes.astype(np.uint16) << 8 | low_bytes)[..., :3]


def _get_raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _swap_byte_order(tile: Any) -> Any:
    raw_mode = _BYTE_SWAPPED_RAW_MODES[_get_raw_mode(tile)]
    return tile._replace(args=raw_mode if isinstance(tile.args, str) else (raw_mode, *tile.args[1:]))


def _convert_to_8_bits(source: Image.Image, values: np.ndarray, intensity_range: IntensityRange | None) -> Image.Image:
    """Scale the high-bit-depth `values` of `source`, and keep its transparency."""
    pixels = scale_to_uint8(values, intensity_range or choose_intensity_range([measure_value_range(values)]))
    if values.ndim == 2 and "transparency" in source.info:
        pixels[values == source.info["transparency"]] = 255
    image = Image.fromarray(pixels)
    if source.mode == "RGBA":
        image.putalpha(source.getchannel("A"))
    return image
