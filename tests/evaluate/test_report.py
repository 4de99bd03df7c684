"""The comparison's page, used in a real browser."""

import csv
import shutil

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

from subnyq.cli import run

MARKUP_NAME = "<img src=x onerror=document.title='hacked'>"
USER_METHODS = '''
import numpy as np

def flat(y, op):
    """</script><script>document.title = "hacked"</script>"""
    if op.rate > 0.9:
        raise ValueError("</script><b>too many</b>")
    return np.full(op.shape, 100.0)
'''


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The report of two methods on two images that are 116 on the left and 20 on the right."""
    directory = tmp_path_factory.mktemp("report")
    for name, height in (("a", 32), (MARKUP_NAME, 24)):
        halves = np.tile(np.uint8([116, 20]).repeat(16), (height, 1))
        Image.fromarray(halves).save(directory / f"{name}.png")
    (directory / "own.py").write_text(USER_METHODS)
    images = [str(directory / f"{name}.png") for name in ("a", MARKUP_NAME)]
    options = ["--methods", f"linear,{directory}/own.py:flat", "--rates", "0.5,1", "--noise", "0,9"]
    assert run(["compare", *images, *options, "-o", str(directory / "out")]) == 1
    shutil.move(directory / "out/report.html", directory / "standalone.html")
    return directory


@pytest.fixture
def page(browser, directory):
    browser.open(directory / "standalone.html")
    yield browser
    logged = [item["entry"] for item in browser.get_events("Log.entryAdded")]
    assert [entry for entry in logged if entry["level"] == "error"] == []
    assert browser.get_events("Runtime.exceptionThrown") == []


def get_texts(page, selector):
    elements = (
        f"[...document.querySelectorAll({selector!r})].filter(each => each.checkVisibility())"
    )
    return page.evaluate(f"{elements}.map(each => each.textContent)")


def get_colors(page, selector, x_fraction):
    """Return each canvas's color at half its height and `x_fraction` of its width."""
    return page.evaluate(f"""[...document.querySelectorAll({selector!r})].map(canvas => [
        ...canvas.getContext("2d")
            .getImageData({x_fraction} * canvas.width, canvas.height / 2, 1, 1)
            .data.slice(0, 3)])""")


def get_colormap_color(fraction):
    return list(colormaps["inferno"](round(255 * fraction), bytes=True)[:3])


def test_page_makes_no_external_request_and_states_its_protocol(page, directory):
    urls = [item["request"]["url"] for item in page.get_events("Network.requestWillBeSent")]
    assert [url for url in urls if not url.startswith("data:")] == [
        (directory / "standalone.html").as_uri()
    ]
    [protocol] = get_texts(page, "#protocol")
    facts = [
        "2 images",
        "spectral (seed 0)",
        "50%, 100%",
        "0, 9",
        "are given the level",
        "peak 255",
    ]
    assert [fact for fact in facts if fact not in protocol] == []


def test_users_text_stays_text(page):
    page.click("input[name=rate][value='1'] + span")
    assert get_texts(page, ".thumbnails span") == ["a", MARKUP_NAME]
    assert get_texts(page, "#panels .note")[2] == "Failed: </script><b>too many</b>"
    assert get_texts(page, "#protocol dd")[-1].startswith("</script><script>")
    assert page.evaluate("document.title").startswith("Comparison")


def test_controls_select_the_matching_scores(page, directory):
    with (directory / "out/results.csv").open(newline="") as stream:
        rows = [row for row in csv.DictReader(stream) if row["method"] == "linear"]
    noisy = [float(row["psnr"]) for row in rows if (row["rate"], row["noise"]) == ("1", "9")]
    for name in ("level", "metric", "rate", "noise"):
        page.click(f"input[name={name}][value='1'] + span")
    page.click("input[name=image][value='1'] + img")
    assert get_texts(page, "tbody td")[2] == f"{np.mean(noisy):.2f}"
    assert get_texts(page, "#panels .note")[0] == "24×32"
    assert get_texts(page, "#panels .note")[1].startswith(f"{noisy[1]:.2f} dB")
    against_rate, against_time = get_texts(page, ".charts svg")
    assert all(item in against_rate for item in ("Rate (%)", "SSIM"))
    assert "Time for one image" in against_time


def test_error_maps_show_the_true_error(page):
    assert get_colors(page, "canvas.error", 0.25)[1] == get_colormap_color(16 / 32)
    assert get_colors(page, "canvas.error", 0.75)[1] == get_colormap_color(1)
    page.click("#errors")
    assert get_texts(page, "canvas.error") == []


def test_zooming_and_dragging_one_image_moves_them_all(page):
    x, y = page.get_center("#panels figure:last-child canvas")
    for _ in range(3):
        page.send_mouse_event("mouseWheel", x, y, deltaX=0, deltaY=-100)
    assert get_texts(page, "#zoom-factor") == ["2.8×"]
    page.send_mouse_event("mousePressed", x, y, button="left", clickCount=1)
    page.send_mouse_event("mouseMoved", x + 300, y, button="left", buttons=1)
    page.send_mouse_event("mouseReleased", x + 300, y, button="left", clickCount=1)
    assert get_colors(page, "canvas.preview", 0.75)[0] == [116] * 3
    assert get_colors(page, "canvas.error", 0.75)[1] == get_colormap_color(16 / 32)
    page.click("#panels canvas", clicks=2)
    assert get_colors(page, "canvas.preview", 0.75)[0] == [20] * 3


def test_page_fits_a_narrow_viewport(browser, directory):
    browser.open(directory / "standalone.html", width=380)
    parts = "[...document.querySelectorAll('.bar *, #panels *, .charts, dl')]"
    edges = f"{parts}.map(each => each.getBoundingClientRect()).flatMap(b => [b.left, b.right])"
    assert all(0 <= edge <= 380 for edge in browser.evaluate(edges))
