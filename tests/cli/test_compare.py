import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import subnyq as sq
from subnyq.evaluate import charts

USER_METHODS = """
from pathlib import Path

def adjoint(y, op, gain=1):
    with Path("calls").open("a") as calls:
        calls.write(".")
    return gain * op.adjoint(y)

def identity(image, sigma):
    return image

def fill(image, sigma, level=0):
    Path("levels").write_text(str(level))
    return image

def echo_noise(y, op, noise):
    return 0 * op.adjoint(y) + (3 if noise is None else noise)

def flaky(y, op):
    if Path("fail").exists() and op.rate > 0.4:
        raise RuntimeError("injected failure")
    return adjoint(y, op)
"""


@pytest.fixture(autouse=True)
def _write_user_methods(subnyq):
    Path("own.py").write_text(USER_METHODS)


@pytest.fixture(autouse=True)
def skip_charts():
    """Drawing takes most of a run's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(charts, "draw_chart", lambda *arguments: charts.Chart("", {}))
        yield patch


def read_rows(directory="out"):
    with Path(directory, "results.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_every_trial_is_scored_as_the_library_would(subnyq, photo, skip_charts):
    skip_charts.undo()
    methods = "adaptive@fast,linear,own.py:adjoint@gain=0.5,own.py:identity@fast"
    out = subnyq(f"compare photo.png --methods {methods} --rates 0.2,0.5 --noise 0,8 -o out").out
    scores = {(row["method"], row["rate"], row["noise"]): float(row["psnr"]) for row in read_rows()}
    assert len(scores) == 4 * 2 * 2
    op = sq.Spectral(photo.shape, 0.5)
    y = op(np.float32(photo))
    ours, halved = sq.reconstruct(y, op, effort="fast", noise=0).image, op.adjoint(y) / 2
    for label, image in (("adaptive@fast", ours), ("adjoint@gain=0.5", halved)):
        error = np.mean((image.clip(0, 255) - photo) ** 2)
        assert scores[label, "0.5", "0"] == pytest.approx(10 * np.log10(255**2 / error), abs=1e-3)
    assert scores["adaptive@fast", "0.5", "8"] < scores["adaptive@fast", "0.5", "0"] - 1
    best = f"{scores['adaptive@fast', '0.5', '0']:.2f}"
    assert f"**{best}**" in out
    assert f"**{best}**" in Path("out/table.md").read_text()
    assert rf"\textbf{{{best}}}" in Path("out/table.tex").read_text()
    assert f"**{best}**" in Path("out/tables/photo.md").read_text()
    assert Path("out/per-image.tex").read_text().count(rf"\textbf{{{best}}}") == 2
    with Image.open("out/reconstructions/photo/adaptive@fast_rate0.5_noise0.png") as saved:
        np.testing.assert_allclose(saved, ours.clip(0, 255), atol=0.51)
    assert len(list(Path("out/charts").glob("*.pdf"))) == 2 * 2 * 2
    assert ">adaptive@fast<" in Path("out/charts/ssim-time_noise8.svg").read_text()


def test_a_prior_from_a_module_equals_its_name(subnyq, photo):
    methods = "adaptive,subnyq.priors.adaptive:Adaptive"
    subnyq(f"compare photo.png --methods {methods} --effort fast --rates 0.3 -o out")
    by_name, by_module = read_rows()
    assert (by_module["method"], by_module["psnr"]) == ("Adaptive", by_name["psnr"])


@pytest.mark.parametrize(("option", "levels"), [("", (0, 9)), ("--estimate-noise", (3, 3))])
def test_methods_get_the_known_noise_level_including_zero(subnyq, option, levels):
    Image.new("L", (16, 16), 20).save("flat.png")
    subnyq(f"compare flat.png --methods own.py:echo_noise --rates 0.5 --noise 0,9 {option} -o out")
    expected = [20 * np.log10(255 / (20 - level)) for level in levels]
    assert [float(row["psnr"]) for row in read_rows()] == pytest.approx(expected, abs=1e-3)


def test_denoiser_gets_its_own_settings(subnyq, photo):
    subnyq("compare photo.png --methods own.py:fill@level=7@rounds=2 --rates 0.5 -o out")
    assert Path("levels").read_text() == "7"


def test_resume_runs_only_added_or_changed_trials(subnyq, photo):
    def count_trials(methods, options=""):
        Path("calls").write_text("")
        subnyq(f"compare photo.png --methods {methods} --rates 0.5 {options} -o out --resume")
        return len(Path("calls").read_text())

    count_trials("own.py:adjoint")
    [first] = read_rows()
    assert count_trials("own.py:adjoint@label=Ours,tv") == 0
    assert read_rows()[0] == {**first, "method": "Ours"}
    assert Path("out/reconstructions/photo/Ours_rate0.5_noise0.png").exists()
    assert "TVAL3" in Path("out/references.bib").read_text()
    assert count_trials("own.py:adjoint", "--noise 0,5") == 1
    assert count_trials("own.py:adjoint", "--seed 1") == 1
    assert count_trials("own.py:adjoint") == 1  # the other seed replaced its reconstruction
    Image.fromarray(photo[::-1]).save("photo.png")
    assert count_trials("own.py:adjoint") == 1


def test_stack_is_compared_as_a_clip(subnyq, photo):
    clip = np.stack([photo, photo[::-1]])
    tifffile.imwrite("clip.tif", clip, imagej=True, metadata={"axes": "TYX"})
    subnyq("compare clip.tif --methods own.py:adjoint --operator pixels --rates 1 -o out")
    actual = tifffile.imread("out/reconstructions/clip/adjoint_rate1_noise0.tif")
    np.testing.assert_array_equal(actual, clip)


def test_force_never_replaces_an_input(subnyq, photo):
    Path("out/reconstructions/original").mkdir(parents=True)
    path = Path("photo.png").rename("out/reconstructions/original/original.png")
    subnyq.refuses(f"compare {path} --methods linear --rates 0.1 -o out --force", "holds an input")


def test_a_method_with_another_operator_is_marked(subnyq, photo):
    methods = "own.py:adjoint,own.py:adjoint@operator=pixels,r2cs@weights=absent"
    outcome = subnyq.attempt(f"compare photo.png --methods {methods} --rates 0.5 -o out")
    assert [row["operator"] for row in read_rows()] == ["spectral", "pixels", "r2cs"]
    assert "absent" in read_rows()[2]["error"]
    assert "spectral operator (pixels for adjoint@operator=pixels, r2cs for" in outcome.out


def test_failures_are_reported_and_resume_repeats_only_them(subnyq, image_directory):
    Path("fail").touch()
    Path("in/9.png").write_text("no image")
    command = "compare in --methods own.py:flaky --rates 0.2,0.5 -o out"
    outcome = subnyq.attempt(command)
    assert outcome.status == 1
    assert "flaky failed on 0: RuntimeError: injected failure" in outcome.err
    assert "in/9.png" in outcome.err
    assert [bool(row["error"]) for row in read_rows()] == [False, True] * 6
    assert "| \N{EN DASH} | \N{EN DASH} |" in outcome.out
    for name in ("fail", "calls", "in/9.png"):
        Path(name).unlink()
    subnyq(f"{command} --resume")
    assert Path("calls").read_text() == "." * 6
    assert not any(row["error"] for row in read_rows())


def test_names_stay_text_in_every_table(subnyq, photo):
    Path("photo.png").rename("=1+1.png")
    Path("own.py").write_text("def a_b(y, op, note): return op.adjoint(y)")
    subnyq("compare =1+1.png --methods 'own.py:a_b@note=5%|&\\x' --rates 0.5 -o out")
    assert read_rows()[0]["image"] == "'=1+1"
    assert r"| a\_b@note=5%\|\&\\x |" in Path("out/table.md").read_text()
    assert r"a\_b@note=5\%\textbar{}\&\textbackslash{}x &" in Path("out/table.tex").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--methods magic --rates 0.1", "unknown method 'magic'"),
        ("--methods tv@hard --rates 0.1", "unknown effort 'hard'"),
        ("--methods tv@operator=magic --rates 0.1", "unknown operator 'magic'"),
        ("--methods own.py:absent --rates 0.1", "defines no 'absent'"),
        ("--methods absent.py:f --rates 0.1", "cannot load absent.py:f"),
        ("--rates 0.1,2", "at most 1"),
        ("--rates 0.1;0.2", "commas"),
        ("", "needs a rate"),
    ],
)
def test_bad_options_are_rejected_before_any_work(subnyq, photo, options, cause):
    subnyq.refuses(f"compare photo.png {options} -o out", cause)


def test_an_earlier_report_needs_force(subnyq, photo):
    Path("out").mkdir()
    Path("out/table.md").write_text("mine")
    subnyq.refuses("compare photo.png --methods linear --rates 0.1 -o out", "--force")
    subnyq.refuses("compare photo.png --methods linear --rates 0.1 -o out --resume", "--force")
