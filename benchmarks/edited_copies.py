"""Add edited copies to a sample of a folder, run the defaults, and count the copies that join their originals.

python -m benchmarks.edited_copies FOLDER WORK_DIRECTORY

The other groups of copies are written to WORK_DIRECTORY/other_groups.csv, to be inspected for false pairs.
"""

import argparse
import random
import shutil
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

from dld_core import clean_folder
from dld_core.images.decode import IMAGE_SUFFIXES, find_file_problem, load_image

SAMPLE_SIZE = 1200
COPY_COUNT = 96


def crop(image: Image.Image, rng: random.Random) -> Image.Image:
    width, height = (round(side * rng.uniform(0.65, 0.95)) for side in image.size)
    left, top = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
    return image.crop((left, top, left + width, top + height))


def mirror(image: Image.Image, rng: random.Random) -> Image.Image:
    return ImageOps.mirror(image)


def add_caption(image: Image.Image, rng: random.Random) -> Image.Image:
    top = rng.choice([0, 0.84]) * image.height
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, top, image.width, top + 0.16 * image.height), fill=rng.choice(["white", "black"]))
    font = ImageFont.load_default(0.1 * image.height)
    draw.text((0.05 * image.width, top + 0.02 * image.height), f"Photo {rng.randrange(10**6)}", "red", font)
    return image


def add_watermark(image: Image.Image, rng: random.Random) -> Image.Image:
    overlay = Image.new("RGBA", image.size)
    position, font = (0.1 * image.width, 0.4 * image.height), ImageFont.load_default(0.14 * image.width)
    ImageDraw.Draw(overlay).text(position, f"sample {rng.randrange(1000)}", (255, 255, 255, 140), font)
    return Image.alpha_composite(image.convert("RGBA"), overlay).convert("RGB")


def add_border(image: Image.Image, rng: random.Random) -> Image.Image:
    border = round(image.width * rng.uniform(0, 0.15)), round(image.height * rng.uniform(0.03, 0.15))
    return ImageOps.expand(image, border, rng.choice(["white", "black"]))


def recolor(image: Image.Image, rng: random.Random) -> Image.Image:
    image = ImageEnhance.Color(image).enhance(rng.choice([0, 0.4, 1.6]))
    return ImageEnhance.Brightness(image).enhance(rng.uniform(0.75, 1.25))


EDITS: list[list[Callable[[Image.Image, random.Random], Image.Image]]] = [
    [crop],
    [mirror],
    [add_caption],
    [add_watermark],
    [add_border],
    [recolor],
    [crop, mirror],
    [crop, add_caption],
]


def write_dataset(source: Path, target: Path) -> pd.DataFrame:
    """Copy a sample of `source` to `target`, add the copies, and return their `edit`, `original` and `copy`."""
    rng = random.Random(0)
    files = [file for file in sorted(source.glob("*/*")) if file.suffix.lower() in IMAGE_SUFFIXES]
    files = [file for file in rng.sample(files, min(len(files), SAMPLE_SIZE)) if not find_file_problem(file)]
    for file in files:
        (target / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target / file.relative_to(source))

    pairs = []
    for index, file in enumerate(files[:COPY_COUNT]):
        image, edits = load_image(file), EDITS[index % len(EDITS)]
        for edit in edits:
            image = edit(image, rng)
        copy_path = f"{file.parent.name}/copy-{index}.jpg"
        ImageOps.scale(image, rng.uniform(0.6, 1)).save(target / copy_path, quality=rng.randint(65, 92))
        pairs.append((", ".join(edit.__name__ for edit in edits), file.relative_to(source).as_posix(), copy_path))
    return pd.DataFrame(pairs, columns=["edit", "original", "copy"])


def main(source: Path, work_directory: Path) -> None:
    pairs = write_dataset(source, work_directory / "images")
    table = clean_folder(work_directory / "images", project=work_directory / "project")
    group_by_path = pd.to_numeric(table.set_index("path")["copy_group"]).astype(float)
    pairs["found"] = pairs["original"].map(group_by_path) == pairs["copy"].map(group_by_path)
    print(pairs.groupby("edit")["found"].agg(["sum", "count"]))
    print(f"Found {pairs['found'].sum()} of {len(pairs)} copies.")

    groups = group_by_path.drop(pairs["copy"][pairs["found"]]).dropna().sort_values()
    groups[groups.duplicated(keep=False)].astype(int).to_csv(work_directory / "other_groups.csv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("work_directory", type=Path)
    main(**vars(parser.parse_args()))
