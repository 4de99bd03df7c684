import struct
import zlib

import numpy as np
import pydicom
import pytest
import tifffile
from imagecodecs import jpeg_encode, jpegls_encode, png_encode
from PIL import Image, ImageOps

from subnyq.io.images import read_image, read_image_file


@pytest.fixture
def rgb(colour):
    return colour[:24, :40].astype(np.uint8)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "ppm", "webp"])
def test_lossless_formats(tmp_path, rgb, suffix):
    Image.fromarray(rgb).save(file := tmp_path / f"a.{suffix}", lossless=True)
    np.testing.assert_array_equal(read_image(file), rgb, strict=True)


@pytest.mark.parametrize("shape", [(6, 7), (6, 7, 3)])
def test_sixteen_bit_png_keeps_every_bit(tmp_path, rng, shape):
    pixels = rng.integers(0, 2**16, shape, np.uint16)
    (tmp_path / "a.png").write_bytes(png_encode(pixels))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), pixels, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "float64"])
@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">"}, {"compression": "lzw"}, {"bigtiff": True, "tile": (16, 16)}]
)
def test_tiff_keeps_its_values(tmp_path, rgb, dtype, options):
    pixels = (rgb * 0.7).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), pixels, strict=True)


def test_tiff_in_planes_and_with_white_as_zero(tmp_path, rgb):
    file = tmp_path / "a.tif"
    tifffile.imwrite(file, rgb.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(read_image(file), rgb)
    tifffile.imwrite(file, 255 - rgb[..., 0], photometric="miniswhite")
    np.testing.assert_array_equal(read_image(file), rgb[..., 0])


@pytest.mark.parametrize("suffix", ["png", "tif", "gif"])
@pytest.mark.parametrize("is_grey", [True, False])
def test_a_palette_gives_colours_and_not_indices(tmp_path, rng, suffix, is_grey):
    indices = rng.integers(0, 4, (6, 7), np.uint8)
    palette = rng.integers(0, 256, (4, 1 if is_grey else 3), np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(np.broadcast_to(palette, (4, 3)).tobytes())
    image.save(file := tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(file), palette[indices].squeeze())


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_transparency_is_blended_over_white(tmp_path, suffix, channels):
    pixels = np.full((2, 3, channels + 1), 55, np.uint8)
    pixels[..., -1] = [255, 51, 0]
    Image.fromarray(pixels).save(file := tmp_path / f"a.{suffix}")
    expected = np.broadcast_to([[55], [215], [255]], (2, 3, channels)).squeeze()
    np.testing.assert_array_equal(read_image(file), expected)


@pytest.mark.parametrize("kind", ["jpg", "png", "tif", "palette.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, rgb, kind, orientation):
    image = Image.fromarray(rgb).quantize() if kind == "palette.tif" else Image.fromarray(rgb)
    image.getexif()[0x0112] = orientation
    image.save(file := tmp_path / f"a.{kind}", exif=image.getexif(), quality=100, subsampling=0)
    expected = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    np.testing.assert_allclose(read_image(file).astype(int), expected, atol=4 * (kind == "jpg"))


def test_cmyk_and_one_bit(tmp_path, rgb):
    Image.fromarray(rgb).convert("CMYK").save(tmp_path / "a.tif")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), rgb)
    Image.fromarray(bits := rgb[..., 0] > 128).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), 255 * bits)


def test_format_is_detected_from_the_content(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.jpg", "PNG")
    np.testing.assert_array_equal(read_image(tmp_path / "a.jpg"), rgb)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "bmp", "gif", "webp", "ppm"])
@pytest.mark.parametrize("fraction", [0.01, 0.3, 0.9])
def test_truncated_images(tmp_path, rgb, suffix, fraction):
    Image.fromarray(rgb).save(file := tmp_path / f"a.{suffix}")
    file.write_bytes(file.read_bytes()[: int(fraction * file.stat().st_size)])
    with pytest.raises(ValueError, match=rf"a\.{suffix}: .*(truncated|not an image)"):
        read_image(file)


@pytest.mark.parametrize("suffix", ["tif", "gif"])
def test_further_frames_are_not_dropped(tmp_path, rgb, suffix):
    first, second = Image.fromarray(rgb), Image.fromarray(255 - rgb)
    first.save(file := tmp_path / f"a.{suffix}", save_all=True, append_images=[second])
    with pytest.raises(ValueError, match="2 frames"):
        read_image(file)
    stack = read_image_file(file)
    assert stack.has_frames
    np.testing.assert_allclose(
        stack.pixels.astype(int), [rgb, 255 - rgb], atol=40 * (suffix == "gif")
    )


@pytest.mark.parametrize("size", [9000, 10**6])
def test_oversized_image_is_rejected_from_the_header(tmp_path, size):
    content = bytearray(png_encode(np.zeros((2, 2), np.uint8)))
    content[16:24] = struct.pack(">II", size, size)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 2), np.uint8), metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(size)
    for name in ("a.png", "a.tif"):
        with pytest.raises(ValueError, match=r"too large.*67,108,864 pixels"):
            read_image(tmp_path / name)


@pytest.mark.parametrize("peak", [100, 255, 4095, 65535])
@pytest.mark.parametrize("kind", [2, 3, 5, 6])
def test_netpbm_keeps_its_values(tmp_path, rng, kind, peak):
    dtype = np.dtype(np.uint16 if peak > 255 else np.uint8)
    pixels = rng.integers(0, peak + 1, (6, 7, 3) if kind in (3, 6) else (6, 7), dtype)
    raster = (
        pixels.astype(dtype.newbyteorder(">")).tobytes()
        if kind > 3
        else " ".join(map(str, pixels.flat)).encode()
    )
    (path := tmp_path / "a.pnm").write_bytes(b"P%d\n# camera 2\n7 6\n%d\n" % (kind, peak) + raster)
    image = read_image_file(path)
    np.testing.assert_array_equal(image.pixels, pixels, strict=True)
    assert image.peak == (peak if peak in (100, 4095) else None)


def test_pgm_header_with_windows_line_endings(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5\r\n2 1\r\n255\r\n\1\2")
    np.testing.assert_array_equal(read_image(tmp_path / "a.pgm"), [[1, 2]])


def test_boolean_tiff_is_not_inverted(tmp_path, rgb):
    tifffile.imwrite(tmp_path / "a.tif", mask := rgb[..., 0] > 128)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), 255 * mask)


def test_twelve_bit_tiff_declares_its_peak(tmp_path, rng):
    pixels = rng.integers(0, 4096, (6, 8), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, bitspersample=12)
    image = read_image_file(tmp_path / "a.tif")
    np.testing.assert_array_equal(image.pixels, pixels, strict=True)
    assert image.peak == 4095


@pytest.mark.parametrize("band_count", [2, 4, 5])
@pytest.mark.parametrize("options", [{}, {"photometric": "minisblack", "planarconfig": "contig"}])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.filterwarnings("ignore:.*stored as RGB:DeprecationWarning")  # the default is the case
def test_multiband_tiff_keeps_every_band(tmp_path, rng, band_count, options, dtype):
    pixels = rng.uniform(0, 255, (16, 20, band_count)).astype(dtype)
    pixels[:12] = 0  # a dark background is not transparency
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), pixels, strict=True)


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}]
)
@pytest.mark.parametrize("axes", ["CYX", "ZYX", "TCYX", "TZYX"])
def test_hyperstack_axes(tmp_path, rng, options, axes):
    stored = rng.integers(0, 2**16, (2, 5, 6, 7)[-len(axes) :], np.uint16)
    tifffile.imwrite(path := tmp_path / "a.tif", stored, metadata={"axes": axes}, **options)
    image = read_image_file(path)
    expected = np.moveaxis(stored, -3, -1) if "C" in axes else stored.reshape(-1, 6, 7)
    np.testing.assert_array_equal(image.pixels, expected)
    assert image.has_frames == (axes != "CYX")


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"metadata": None},
        {"compression": "zlib"},
    ],
)
def test_truncated_stack_is_rejected(tmp_path, rng, options):
    tifffile.imwrite(
        path := tmp_path / "a.tif", rng.integers(0, 256, (8, 40, 40), np.uint8), **options
    )
    path.write_bytes(path.read_bytes()[:8000])
    with pytest.raises(ValueError, match="truncated"):
        read_image_file(path)


def test_pages_appended_one_at_a_time_form_a_stack(tmp_path, rgb):
    for channel in range(3):
        tifffile.imwrite(path := tmp_path / "a.tif", rgb[..., channel], append=True)
    np.testing.assert_array_equal(read_image_file(path).pixels, np.moveaxis(rgb, 2, 0))
    tifffile.imwrite(path, rgb[:5], append=True)
    with pytest.raises(ValueError, match="differ in shape"):
        read_image_file(path)


def test_imagej_lookup_table_does_not_change_the_values(tmp_path, rgb):
    colormap = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", rgb[..., 0], imagej=True, colormap=colormap)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), rgb[..., 0])


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(
    ("artwork", "background"), [((0, 0), 255), ((255, 255), 0), ((0, 255), 128)]
)
def test_artwork_stays_visible_on_its_background(tmp_path, suffix, artwork, background):
    pixels = np.uint8([[[artwork[0], 255], [artwork[1], 255], [255, 0]]])
    Image.fromarray(pixels).save(path := tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(path), [[*artwork, background]])


def test_undecodable_variant_is_named(tmp_path, rgb):
    (tmp_path / "a.jpg").write_bytes(jpeg_encode(16 * rgb.astype(np.uint16), bitspersample=12))
    with pytest.raises(ValueError, match="variant of JPEG that cannot be decoded"):
        read_image(tmp_path / "a.jpg")


def save_dicom(path, pixels, photometric="MONOCHROME2", **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, photometric, 12)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize("shape", [(6, 7), (3, 6, 7)])
def test_dicom(tmp_path, rng, shape):
    pixels = rng.integers(0, 4096, shape, np.uint16)
    save_dicom(path := tmp_path / "IM0001", pixels)
    image = read_image_file(path)
    np.testing.assert_array_equal(image.pixels, pixels, strict=True)
    assert (image.has_frames, image.peak) == (len(shape) == 3, 4095)
    save_dicom(path, pixels, "MONOCHROME1")
    np.testing.assert_array_equal(read_image_file(path).pixels, 4095 - pixels)
    save_dicom(path, pixels, RescaleSlope=2, RescaleIntercept=-1024)
    np.testing.assert_array_equal(read_image_file(path).pixels, 2.0 * pixels - 1024)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (pydicom.uid.JPEGLSLossless, jpegls_encode),
        (pydicom.uid.JPEGLosslessSV1, lambda x: jpeg_encode(x, lossless=True, bitspersample=12)),
    ],
)
def test_losslessly_compressed_signed_dicom(tmp_path, rng, syntax, encode):
    pixels = rng.integers(-2048, 2048, (2, 16, 16), np.int16)
    save_dicom(path := tmp_path / "a.dcm", pixels)
    dataset = pydicom.dcmread(path)
    frames = [bytes(encode(frame.view(np.uint16) & 4095)) for frame in pixels]
    dataset.PixelData = pydicom.encaps.encapsulate(frames)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path)
    np.testing.assert_array_equal(read_image_file(path).pixels, pixels, strict=True)
