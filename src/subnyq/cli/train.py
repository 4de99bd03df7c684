"""`subnyq train`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from subnyq.cli.terminal import show_progress
from subnyq.registry import TRAINERS


def train(
    images: Annotated[Path, Argument(help="A directory of images, searched recursively.")],
    output: Annotated[Path, Option("-o", "--output", help="The weights to write (.safetensors).")],
    model: Annotated[str, Option(help=f"One of {', '.join(TRAINERS)}.")] = "r2cs",
    rate: Annotated[float | None, Option(help="Measurements over values.  [default: 0.1]")] = None,
    grey: Annotated[
        bool | None, Option("--grey/--colour", help="[default: the model's own]")
    ] = None,
    minutes: Annotated[float | None, Option(help="The time budget.  [default: 10]")] = None,
    steps: Annotated[
        int | None, Option(help="A budget in steps instead, which makes the run repeatable.")
    ] = None,
    start: Annotated[
        Path | None, Option(help="Weights to begin from; they may be for another rate.")
    ] = None,
    instrument: Annotated[
        Path | None, Option(help="For hybrid: a measurement file whose operator to train for.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the initial weights and the crops.")] = 0,
    batch: Annotated[int | None, Option(help="Crops in a step.")] = None,
    crop: Annotated[int | None, Option(help="The size of a crop, in pixels.")] = None,
    depth: Annotated[
        int | None,
        Option(help="Residual blocks in R2CS-Net's decoder.  [default: 5, or as in --start]"),
    ] = None,
    learning_rate: Annotated[
        float | None, Option(help="A factor on the model's own learning rates.")
    ] = None,
    noise: Annotated[
        float | None, Option(help="Noise on every measurement, for images on 0..255.")
    ] = None,
    measurement_loss: Annotated[
        float | None, Option(help="The weight of R2CS-Net's equation 16.  [default: 0]")
    ] = None,
    latent_loss: Annotated[
        float | None, Option(help="The weight of its equation 17.  [default: 0]")
    ] = None,
    recurrent_share: Annotated[
        float | None,
        Option(help="The last part of the budget, in which the recurrence joins.  [default: 0.1]"),
    ] = None,
    device: Annotated[str, Option(help="cpu, cuda, cuda:1, mps, ...")] = "cpu",
    resume: Annotated[bool, Option("--resume", help="Continue from OUTPUT.checkpoint.")] = False,
    force: Annotated[bool, Option("--force", help="Replace OUTPUT and its checkpoint.")] = False,
) -> None:
    """Train a network on a directory of images."""
    from subnyq.training.models import recipe_for

    if minutes is not None and steps is not None:
        raise ValueError("give --minutes or --steps, not both")
    config = recipe_for(
        model,
        rate=rate,
        channels=None if grey is None else 1 if grey else 3,
        minutes=minutes,
        steps=steps,
        seed=seed,
        batch=batch,
        crop=crop,
        depth=depth,
        learning_rate=learning_rate,
        noise=noise,
        measurement_loss=measurement_loss,
        latent_loss=latent_loss,
        recurrent_share=recurrent_share,
        instrument=None if instrument is None else str(instrument),
    )

    from subnyq.training import loop

    with show_progress(f"training {model}") as update:

        def print_progress(state: loop.Progress) -> None:
            update(state.fraction, 1)
            if state.score is not None:
                line = f"{state.fraction:4.0%}  step {state.steps}  validation {state.score:.2f} dB"
                print(line, file=sys.stderr)

        weights = loop.train(
            config,
            images,
            output,
            start=start,
            device=device,
            resume=resume,
            overwrite=force,
            on_progress=print_progress,
        )
    metadata = weights.training
    skipped = f" ({metadata['too_small']} too small for a crop)" if metadata["too_small"] else ""
    print(
        f"{output}: {metadata['scores'][-1][1]:.2f} dB in validation, after "
        f"{metadata['steps']} steps on {metadata['pictures']} images{skipped}"
    )
