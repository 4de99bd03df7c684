import json

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from subnyq.weights import FOLDER, Weights, load_weights
from subnyq.weights.shipped import BLOCKS, list_shipped_files

MATRIX = np.arange(6.0).reshape(2, 3).T  # not in C order
VALID_CONTENT = Weights("rcs", {"matrix": MATRIX}, {"rows": 3}, {"steps": 7}).to_bytes()


def test_round_trip(tmp_path):
    (tmp_path / "w").write_bytes(VALID_CONTENT)
    weights = load_weights(tmp_path / "w", "rcs")
    assert_array_equal(weights.tensors["matrix"], MATRIX)
    assert (weights.settings, weights.training) == ({"rows": 3}, {"steps": 7})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "as safetensors"),
        (VALID_CONTENT[:-5], "as safetensors"),
        (safetensors.numpy.save({"a": np.ones(2)}), "written by `subnyq train`"),
        (safetensors.numpy.save({"a": np.ones(2)}, {"subnyq": json.dumps({"format": 2})}), "newer"),
        (Weights("rcs", {"a": np.array([np.nan])}, {}, {}).to_bytes(), "NaN"),
    ],
    ids=["empty", "cut", "foreign", "newer", "nan"],
)
def test_bad_files(content, cause, tmp_path):
    (tmp_path / "w").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        load_weights(tmp_path / "w")


def test_shipped_files_match_their_names_and_the_model_card():
    model_card = (FOLDER / "README.md").read_text()
    entries = [
        (model, channels, rate, file)
        for model in BLOCKS
        for channels in (1, 3)
        for rate, file in list_shipped_files(model, channels).items()
    ]
    assert len(entries) == 10
    for model, channels, rate, file in entries:
        recipe = load_weights(file, model).training["recipe"]
        assert (recipe["channels"], round(recipe["rate"], 2)) == (channels, rate)
        assert f"`{file.stem}`" in model_card


def test_all_weights_stay_under_30_megabytes():
    assert sum(file.stat().st_size for file in FOLDER.glob("*.safetensors")) <= 30e6
