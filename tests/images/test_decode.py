"""Decoding files as people save them: orientation, color modes, bit depths and damage."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from dld_core.images import decode
from dld_core.images.decode import UnreadableImageError, find_file_problem, load_image
from dld_core.method.arrays import NeighborGraph
from dld_core.pipeline.stages.duplicates import mark_duplicates
from dld_core.project.database.samples import get_intensity_range
from tests.support.helpers import open_review_state, save_image

UPRIGHT = np.kron(np.array([[0, 50, 100], [150, 200, 250]], np.uint8), np.ones((16, 16), np.uint8))
STORED_BY_ORIENTATION = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.T,
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].T,
    8: np.rot90(UPRIGHT, -1),
}


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "png"])
@pytest.mark.parametrize("orientation", STORED_BY_ORIENTATION)
def test_every_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED_BY_ORIENTATION[orientation]).save(file := tmp_path / f"a.{suffix}", exif=exif)
    assert np.abs(np.asarray(load_image(file))[..., 0] - UPRIGHT.astype(int)).mean() < 4


def test_invalid_exif_is_ignored(tmp_path):
    Image.fromarray(UPRIGHT).save(tmp_path / "a.jpg", exif=b"Exif\0\0MM\0*\xff\xff\xff\xffnonsense")
    assert load_image(tmp_path / "a.jpg").size == (48, 32)


@pytest.mark.parametrize(
    ("name", "image", "expected_color"),
    [
        ("grey16.png", Image.fromarray(np.full((8, 8), 32896, np.uint16)), (128, 128, 128)),
        ("cmyk.jpg", Image.new("CMYK", (8, 8), (0, 255, 255, 0)), (255, 0, 0)),
        ("palette.gif", Image.new("RGB", (8, 8), (0, 0, 255)).quantize(), (0, 0, 255)),
        ("clear.png", Image.new("RGBA", (8, 8), (0, 0, 0, 0)), (255, 255, 255)),
        ("bits.png", Image.new("1", (8, 8), 1), (255, 255, 255)),
        ("phone.heic", Image.new("RGB", (64, 64), (0, 200, 0)), (0, 200, 0)),
    ],
)
def test_color_modes_decode_as_in_a_viewer(tmp_path, name, image, expected_color):
    image.save(tmp_path / name)
    assert load_image(tmp_path / name, 2).getpixel((0, 0)) == pytest.approx(expected_color, abs=4)


def test_an_animation_shows_its_first_frame(tmp_path):
    first, second = (Image.new("RGB", (8, 8), color) for color in ("red", "blue"))
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    assert load_image(tmp_path / "a.gif").getpixel((0, 0)) == (255, 0, 0)


def test_heic_without_its_decoder_names_the_extra(tmp_path, monkeypatch):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.heic")
    monkeypatch.setattr(decode, "PILLOW_FORMATS", ["JPEG"])
    assert "[heic]" in find_file_problem(tmp_path / "a.heic")


def test_each_broken_file_has_its_reason(tmp_path):
    complete_bytes = save_image(tmp_path / "a.jpg", 0, side=256).read_bytes()
    png = bytearray(save_image(tmp_path / "a.png", 0).read_bytes())
    png[16:24] = struct.pack(">II", 16_000, 16_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    for content, reason in [
        (b"", "empty"),
        (b"text", "not an image"),
        (complete_bytes[: len(complete_bytes) // 2], "damaged"),
        (png, "250 megapixels"),
    ]:
        (tmp_path / "b.jpg").write_bytes(content)
        with pytest.raises(UnreadableImageError, match=reason):
            load_image(tmp_path / "b.jpg")


def test_truncated_file_is_detected_at_import(tmp_path):
    for name in ("a.jpg", "a.png", "a.bmp"):
        complete_bytes = save_image(tmp_path / name, 0, side=256).read_bytes()
        (tmp_path / name).write_bytes(complete_bytes + b"what a camera appends")
        assert not find_file_problem(tmp_path / name)
        (tmp_path / name).write_bytes(complete_bytes[: len(complete_bytes) // 2])
        assert "damaged" in find_file_problem(tmp_path / name)


def test_memory_error_is_not_reported_as_damage(tmp_path, monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    monkeypatch.setattr(decode, "convert_to_srgb", raise_memory_error)
    with pytest.raises(UnreadableImageError, match="not enough memory"):
        load_image(save_image(tmp_path / "a.png", 0))


@pytest.mark.parametrize(
    ("suffix", "dtype", "black", "white"),
    [
        ("png", np.uint16, 0, 1023),
        ("tif", np.uint16, 0, 4095),
        ("png", np.uint16, 29_000, 31_000),
        ("tif", np.float32, -900, -100),
        ("tif", np.float32, 0, 1),
    ],
)
def test_high_bit_depth_images_share_one_intensity_range(tmp_path, suffix, dtype, black, white):
    for name, brightness in (("bright", 1), ("dim", 0.25)):
        (tmp_path / "images" / name).mkdir(parents=True)
        ramp = black + np.linspace(0, brightness, 64).reshape(8, 8) * (white - black)
        Image.fromarray(ramp.astype(dtype)).save(tmp_path / "images" / name / f"a.{suffix}")
    state = open_review_state(tmp_path / "images")
    decoded = [
        load_image(state.root / path, intensity_range=get_intensity_range(state.project)) for path in state.samples.path
    ]
    assert [image.getextrema()[0] for image in decoded] == [(0, 255), (0, 64)]


def test_twelve_bit_color_is_scaled_to_the_full_range(tmp_path):
    def encode_chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header, row = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), struct.pack(">B3H", 0, 4095, 2048, 100)
    chunks = map(encode_chunk, [b"IHDR" + header, b"IDAT" + zlib.compress(row), b"IEND"])
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    assert load_image(tmp_path / "a.png").getpixel((0, 0)) == (255, 128, 6)


def test_resized_copies_are_told_from_other_near_neighbours(tmp_path):
    files = [save_image(tmp_path / f"{n}.png", n, side=240 - 20 * n) for n in range(6)]
    filters = [Image.Resampling.NEAREST, Image.Resampling.LANCZOS, Image.Resampling.BOX]
    for n, (side, resample) in enumerate(zip((180, 147, 100), filters, strict=True)):
        files.append(tmp_path / f"copy {n}.jpg")
        Image.open(files[n]).resize((side, side), resample).save(files[-1])
    index = np.array([[(row + step) % 9 for step in (3, 6, 1, 2, 4)] for row in range(9)])
    graph = mark_duplicates(NeighborGraph(index, np.tile([0.8, 0.8, 0.8, 0.8, 0.1], (9, 1))), files.__getitem__)
    rows, columns = np.nonzero(graph.similarity == 1)
    assert {frozenset(pair) for pair in zip(rows, index[rows, columns], strict=True)} == {
        frozenset((n, n + 6)) for n in range(3)
    }
