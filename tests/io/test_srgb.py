import numpy as np
import pytest

from subnyq.io.srgb import read_wavelengths, render_srgb

WAVELENGTHS = np.arange(400, 701, 10)


@pytest.mark.parametrize(("wavelength", "channel"), [(450, 2), (530, 1), (620, 0)])
def test_a_narrow_band_has_its_hue(wavelength, channel):
    cube = np.exp(-(((WAVELENGTHS - wavelength) / 15) ** 2))[None, None]
    pixel = render_srgb(cube, WAVELENGTHS)[0, 0].astype(int)
    assert pixel[channel] > np.delete(pixel, channel).max() + 100


def test_flat_spectra_follow_the_srgb_transfer_curve():
    cube = np.array([0, 0.18, 1, 1])[None, :, None] * np.full(31, 4000)
    assert render_srgb(cube, WAVELENGTHS)[0, :3].tolist() == [[0] * 3, [118] * 3, [255] * 3]


def test_wavelengths_are_a_range_a_list_or_a_file(tmp_path):
    np.savetxt(tmp_path / "nm.txt", [450, 550, 650])
    for text in ("450,650", "450,550,650", str(tmp_path / "nm.txt")):
        assert read_wavelengths(text, 3).tolist() == [450, 550, 650]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("450,500,600", "3 wavelengths for 4 bands"),
        ("0.45,0.65", "0.45 to 0.65 nm"),
        ("500,500", "strictly"),
        ("visible", "FIRST,LAST"),
    ],
)
def test_invalid_wavelengths_are_rejected(text, message):
    with pytest.raises(ValueError, match=message):
        read_wavelengths(text, 4)
