"""Importing ZIP archives, tar archives and Parquet or Arrow shards."""

import io
import json
import struct
import tarfile
import zipfile
import zlib

import pyarrow.ipc
import pyarrow.parquet
import pytest

from dld_core.base import limits
from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import CuratorError
from tests.support.helpers import get_labels_by_path, make_images, open_review_state, save_image


def encode_image(tmp_path, seed):
    return save_image(tmp_path / "scratch.png", seed).read_bytes()


def write_zip(tmp_path, members):
    """Write an image for each member, which is a name or a ZipInfo."""
    file = tmp_path / "set.zip"
    with zipfile.ZipFile(file, "w") as archive:
        for seed, member in enumerate(members):
            archive.writestr(member, encode_image(tmp_path, seed))
    return file


def write_tar(tmp_path, member_names):
    """Write an image for each name, and a symbolic link to an image outside the archive."""
    file = tmp_path / "set.tgz"
    with tarfile.open(file, "w:gz") as archive:
        for seed, name in enumerate(member_names):
            content = encode_image(tmp_path, seed)
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        link = tarfile.TarInfo("set/dog/link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "scratch.png")
        archive.addfile(link)
    return file


def test_zip_is_read_like_its_directory(tmp_path):
    state = open_review_state(write_zip(tmp_path, ["set/猫/1.png", "set\\dog\\1.png", "__MACOSX/set/._1.png"]))
    assert get_labels_by_path(state) == {"set/dog/1.png": "dog", "set/猫/1.png": "猫"}
    assert state.readable.all()


def test_zip_name_in_the_unicode_path_field_is_used(tmp_path):
    def make_member(legacy_name, unicode_name):
        member = zipfile.ZipInfo(legacy_name)
        field = struct.pack("<BL", 1, zlib.crc32(legacy_name.encode())) + unicode_name.encode()
        member.extra = struct.pack("<HH", 0x7075, len(field)) + field
        return member

    file = write_zip(tmp_path, [make_member("_/1.png", "猫/1.png"), make_member("b_r/1.png", "bär/1.png")])
    assert get_labels_by_path(open_review_state(file)) == {"猫/1.png": "猫", "bär/1.png": "bär"}


@pytest.mark.parametrize("name", ["../out.png", "a/../../out.png", "/out.png", "C:\\out.png", "..\\out.png"])
def test_zip_member_outside_the_archive_is_rejected(tmp_path, name):
    with pytest.raises(CuratorError, match="outside the archive"):
        open_review_state(write_zip(tmp_path, ["a/1.png", name]))
    assert not list(tmp_path.rglob("out.png"))


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_CLASSES", "MAX_ARCHIVE_BYTES", "MAX_LABEL_LENGTH"])
def test_exceeded_limit_is_named(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(CuratorError, match="the limit is 2"):
        open_review_state(write_zip(tmp_path, ["cat/1.png", "dog/1.png", "fox/1.png"]))


def test_tar_is_read_like_its_directory_without_symbolic_links(tmp_path):
    file = write_tar(tmp_path, ["./set/猫/1.png", "set/dog/1.png", "set/dog/._1.png"])
    assert get_labels_by_path(open_review_state(file)) == {"set/dog/1.png": "dog", "set/猫/1.png": "猫"}
    file.write_bytes(file.read_bytes()[:400])
    with pytest.raises(CuratorError, match="cannot be unpacked"):
        open_review_state(file)
    with pytest.raises(CuratorError, match="outside the archive"):
        open_review_state(write_tar(tmp_path, ["a/1.png", "../out.png"]))


def build_hugging_face_table(images, class_ids):
    """Return a table as `datasets` writes it. Each image is a dict of "bytes" and "path"."""
    features = {"image": {"_type": "Image"}, "label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}
    image_type = pyarrow.struct([("bytes", pyarrow.binary()), ("path", pyarrow.string())])
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return pyarrow.table({"image": pyarrow.array(images, image_type), "label": class_ids}, metadata=metadata)


def write_parquet_shard(file, images, class_ids):
    file.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(build_hugging_face_table(images, class_ids), file)


def embed_images(tmp_path, paths):
    return [{"bytes": encode_image(tmp_path, seed), "path": path} for seed, path in enumerate(paths)]


def test_parquet_shards_give_images_class_names_and_splits(tmp_path):
    training_shard = tmp_path / "set/data/train-00000-of-00001.parquet"
    test_shard = tmp_path / "set/data/test-00000-of-00001.parquet"
    write_parquet_shard(training_shard, embed_images(tmp_path, ["a.png", "x/a.png", None]), [1, 0, 1])
    write_parquet_shard(test_shard, embed_images(tmp_path, ["../../b.png"]), [-1])

    state = open_review_state(tmp_path / "set")
    labels = get_labels_by_path(state)
    assert state.readable.all()
    assert state.held_out.sum() == 1
    assert labels["train/a.png"] == "dog"
    assert sorted(labels.values()) == ["", "cat", "dog", "dog"]
    assert open_review_state(training_shard).classes.names == ["cat", "dog"]


def write_arrow_shard(file, images, class_ids):
    file.parent.mkdir(parents=True, exist_ok=True)
    table = build_hugging_face_table(images, class_ids)
    with pyarrow.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)


@pytest.mark.parametrize(
    ("write_shard", "path_template"),
    [(write_parquet_shard, "data/{}-00000-of-00001.parquet"), (write_arrow_shard, "{}/data-00000-of-00001.arrow")],
)
def test_shard_split_with_a_custom_name_is_held_out(tmp_path, write_shard, path_template):
    for split in ("train", "ood", "extra"):
        write_shard(tmp_path / "set" / path_template.format(split), embed_images(tmp_path, ["a.png", "b.png"]), [0, 1])
    state = open_review_state(tmp_path / "set")
    assert list(state.samples.path[state.held_out]) == ["ood/a.png", "ood/b.png"]
    assert list(get_labels_by_path(state).values()) == ["cat", "dog"] * 3
    assert state.readable.all()


def test_one_of_several_configurations_must_be_selected(tmp_path):
    for subset, paths in (("cropped", ["a.png", "b.png"]), ("full", ["c.png", "d.png"])):
        shard = tmp_path / "set" / subset / "train-00000-of-00001.parquet"
        write_parquet_shard(shard, embed_images(tmp_path, paths), [0, 1])
    with pytest.raises(AmbiguousInputError, match="cropped, full") as raised:
        open_review_state(tmp_path / "set")
    _, full_answer, combined_answer = raised.value.answers
    state = open_review_state(tmp_path / "set", **full_answer)
    assert get_labels_by_path(state) == {"full/train/c.png": "cat", "full/train/d.png": "dog"}
    assert len(get_labels_by_path(open_review_state(tmp_path / "set", **combined_answer))) == 4


def test_parquet_with_only_image_paths_is_a_label_file(tmp_path):
    root = make_images(tmp_path / "images", ["a.png", "b.png"])
    shard = tmp_path / "set/train.parquet"
    write_parquet_shard(shard, [{"bytes": None, "path": str(root / name)} for name in ("a.png", "b.png")], [1, 0])
    with pytest.raises(CuratorError, match="only their paths"):
        open_review_state(tmp_path / "set")
    shard.rename(root / shard.name)
    state = open_review_state(root)
    assert get_labels_by_path(state) == {"a.png": "dog", "b.png": "cat"}
    assert state.readable.all()
