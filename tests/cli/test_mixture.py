from pathlib import Path

import numpy as np

import subnyq as sq

SMALL = "--components 2 --groups 200 --iterations 3"


def test_hsse_uses_a_learned_mixture(subnyq, image_directory, photo):
    assert "2 components" in subnyq(f"mixture in -o my.safetensors {SMALL}").out
    subnyq("sense photo.png --rate 0.3 -o y.npz")
    command = "reconstruct y.npz --method hsse --effort fast"
    subnyq(f"{command} --set mixture=my.safetensors -o learned.npy")
    subnyq(f"{command} -o shipped.npy")
    learned, shipped = np.load("learned.npy"), np.load("shipped.npy")
    assert np.abs(learned - shipped).max() > 1
    assert sq.psnr(learned, photo) > sq.psnr(shipped, photo) - 1
    subnyq.refuses(f"{command} --set mixture=gone.safetensors -o x.npy", "gone.safetensors")


def test_existing_output_needs_force(subnyq, image_directory):
    Path("my.safetensors").write_text("mine")
    subnyq.refuses(f"mixture in -o my.safetensors {SMALL}", "--force")
    subnyq(f"mixture in -o my.safetensors {SMALL} --force")
    assert Path("my.safetensors").stat().st_size > 10_000


def test_invalid_input_is_rejected(subnyq, image_directory):
    subnyq.refuses("mixture nowhere -o my.safetensors", "nowhere")
    subnyq.refuses("mixture in -o in/0.png --force", ".safetensors")
    subnyq.refuses("mixture in -o my.safetensors --components 0", "components")
    subnyq.refuses("mixture in -o my.safetensors --components 200", "add images")
