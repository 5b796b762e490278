"""Convert a decoded image to opaque sRGB."""

import io
from functools import lru_cache

from PIL import Image, ImageCms


def remove_transparency(image: Image.Image) -> Image.Image:
    """Return the image in mode L, RGB or CMYK, composited on white if it has transparency."""
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def convert_to_srgb(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    """Return an RGB copy of the image, with `icc_profile` applied if it is valid."""
    if icc_profile and (transform := _build_srgb_transform(icc_profile, image.mode)):
        return transform.apply(image)
    return image.convert("RGB")


@lru_cache(maxsize=32)
def _build_srgb_transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(io.BytesIO(icc_profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers also ignore an invalid profile
        return None
