"""Image files, read in their own units and with all their channels and frames."""

import re
import warnings
from io import BytesIO
from math import prod
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from subnyq._validation import MAX_PIXELS, Array, check_shape
from subnyq.io.filesystem import FileError, PathLike, wrap_read_errors
from subnyq.io.numpy_files import check_finite, check_size
from subnyq.io.pixels import ImageFile, apply_orientation, collapse_gray, composite_alpha
from subnyq.io.pixels import get_white_level as get_white_level

IMAGE_SUFFIXES = (
    *(".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".webp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".dcm", ".dicom", ".ima", ".lsm", ".stk"),
)
# The weights of red, green and blue in the luminance of ITU-R BT.601.
LUMA = (0.299, 0.587, 0.114)

_PILLOW_SIGNATURES: dict[str, bytes | tuple[bytes, ...]] = {
    "PNG": b"\x89PNG",
    "JPEG": b"\xff\xd8\xff",
    "BMP": b"BM",
    "WEBP": b"RIFF",
    "GIF": b"GIF8",
    "PPM": (b"P1", b"P4", b"Pf"),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}
_PNG_BIT_DEPTH_OFFSET = 24
_NETPBM_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d+)" * 3 + rb"(?:\r\n|\s)")


def read_image(path: PathLike) -> Array:
    """Read one image as (height, width) or (height, width, channels); a stack is an error."""
    image = read_image_file(path)
    if image.has_frames:
        raise FileError(f"{path}: holds {len(image.pixels)} frames, but one image is expected")
    return image.pixels


def read_image_file(path: PathLike) -> ImageFile:
    """Read an image or a stack of frames, with the dtype and the values of the file.

    The format is detected from the content. The EXIF orientation is applied, palettes and CMYK
    become RGB (a gray palette, gray), and transparent pixels are blended over a background.
    """
    with wrap_read_errors(path, "an image") as file:
        with file.open("rb") as stream:
            header = stream.read(132)
        # Each reader returns (frames, height, width, channels) and the declared white level.
        if is_dicom(header):
            from subnyq.io.dicom import read_dicom

            pixels, peak = read_dicom(file)
        elif header.startswith(_PILLOW_SIGNATURES["TIFF"]):
            from subnyq.io.tiff import read_tiff

            pixels, peak = read_tiff(file) or (_read_with_pillow(file, header), None)
        elif re.match(rb"P[2356]\s", header):
            pixels, peak = _read_netpbm(file)
        else:
            pixels, peak = _read_with_pillow(file, header), None
        has_frames = len(pixels) > 1
        pixels = pixels[..., 0] if pixels.shape[3] == 1 else pixels
        pixels = pixels if has_frames else pixels[0]
        check_finite("the image", pixels)
        pixels = np.require(pixels, pixels.dtype.newbyteorder("="), ("C", "W"))
        return ImageFile(
            pixels, has_frames, None if peak == get_white_level(pixels.dtype) else peak
        )


def is_dicom(header: bytes) -> bool:
    return header[128:132] == b"DICM"


def to_grayscale(image: Array) -> Array:
    """Return the luminance of ITU-R BT.601, in the image's units."""
    if image.shape[2:] == (3,):
        return image @ np.array(LUMA, np.result_type(image.real.dtype, np.float32))
    if image.shape[2:] not in ((), (1,)):
        raise ValueError(f"an image of {image.shape[2]} channels has no grey version")
    return image.reshape(image.shape[:2])


def _read_netpbm(path: Path) -> tuple[Array, float]:
    """Pillow would rescale the values, and keep only 8 bits of color."""
    content, offset, frames = path.read_bytes(), 0, []
    while match := _NETPBM_HEADER.match(content, offset):
        kind, width, height, peak = map(int, match.groups())
        if not 0 < peak < 2**16:
            raise ValueError(f"has the maximum value {peak}, expected 1 to 65535")
        shape = check_shape((height, width, 3 if kind in (3, 6) else 1))
        dtype = np.dtype(">u2" if peak > 255 else "u1")
        if kind in (5, 6):
            count = min(prod(shape), (len(content) - match.end()) // dtype.itemsize)
            values = np.frombuffer(content, dtype, count, match.end())
            offset = match.end() + values.nbytes
        else:
            text = re.sub(rb"#[^\r\n]*", b"", content[match.end() :])
            values, offset = np.fromstring(text, np.int64, sep=" "), len(content)
        if values.size != prod(shape) or values.max() > peak:
            raise EOFError(f"expected {prod(shape):,} values from 0 to {peak}")
        frames.append(values.reshape(shape))
    if not frames:
        raise EOFError("the header is incomplete")
    return np.stack(frames, dtype=dtype.name, casting="unsafe"), peak


def _read_with_pillow(path: Path, header: bytes) -> Array:
    name = next(
        (key for key, signature in _PILLOW_SIGNATURES.items() if header.startswith(signature)), None
    )
    if name is None:
        raise ValueError(
            f"not an image in a supported format ({', '.join(_PILLOW_SIGNATURES)}, DICOM)"
        )
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=[name]) as image:
            has_16_bits = name == "PNG" and header[_PNG_BIT_DEPTH_OFFSET] == 16
            pixels = _decode_frames(image, path, has_16_bits=has_16_bits)
            if pixels.shape[3] in (2, 4):
                pixels = composite_alpha(pixels, get_white_level(pixels.dtype))
            if image.mode in ("P", "PA") or name == "GIF":
                pixels = collapse_gray(pixels)
            # Pillow applies a TIFF's orientation as it loads it, and removes the tag.
            return apply_orientation(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))
    except Image.DecompressionBombError:
        raise ValueError(f"the image is too large: the limit is {MAX_PIXELS:,} pixels") from None
    except PermissionError:
        raise
    except OSError as error:
        if "truncated" in str(error).lower():
            raise
        detail = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise ValueError(
            f"is a variant of {name} that cannot be decoded{detail}, unless it is truncated or "
            "corrupt; save it as PNG or TIFF"
        ) from None


def _decode_frames(image: Image.Image, path: Path, *, has_16_bits: bool) -> Array:
    # The further frames of a phone's JPEG are previews and depth maps.
    frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    shape = (frame_count, *check_shape(image.size[::-1]))
    check_size(prod(shape), path)
    if has_16_bits:
        from imagecodecs import apng_decode, png_decode  # Pillow keeps only 8 bits of color

        decode = apng_decode if frame_count > 1 else png_decode
        return decode(path.read_bytes()).reshape(*shape, -1)
    if frame_count == 1:
        return np.asarray(_convert_mode(image)).reshape(*shape, -1)
    # The frames of an animation can differ in their palettes and transparency.
    mode = "LA" if image.mode in ("1", "L", "LA") and image.format != "GIF" else "RGBA"
    return np.stack([np.asarray(frame.convert(mode)) for frame in ImageSequence.Iterator(image)])


def _convert_mode(image: Image.Image) -> Image.Image:
    """Convert to gray or RGB, with alpha if any pixel may be transparent."""
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        source, target = ImageCms.ImageCmsProfile(BytesIO(profile)), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(source, target, "CMYK", "RGB").apply(image)
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return image if image.mode == mode or image.mode[0] in "IF" else image.convert(mode)
