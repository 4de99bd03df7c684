"""`subnyq mixture`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from subnyq.cli.terminal import print_result, show_progress


def mixture(
    images: Annotated[Path, Argument(help="A directory of images, searched recursively.")],
    output: Annotated[Path, Option("-o", "--output", help="The file to write (.safetensors).")],
    components: Annotated[int, Option(help="Gaussians in the mixture.")] = 32,
    groups: Annotated[int, Option(help="About how many groups of patches to learn from.")] = 40_000,
    iterations: Annotated[int, Option(help="Steps of expectation-maximisation.")] = 30,
    seed: Annotated[int, Option(help="Seeds the groups and the initial components.")] = 0,
    force: Annotated[bool, Option("--force", help="Replace OUTPUT.")] = False,
) -> None:
    """Learn the external prior of hsse from a directory of images.

    Use it with: subnyq reconstruct ... --method hsse --set mixture=OUTPUT
    """
    from subnyq.io.filesystem import check_writable, write_atomic

    if output.suffix.lower() != ".safetensors":
        raise ValueError(f"{output}: the name must end in .safetensors")
    check_writable(output, overwrite=force)

    from subnyq.training.dataset import read_image_directory
    from subnyq.training.mixture import learn_mixture

    with show_progress("learning the mixture") as update:
        weights = learn_mixture(
            read_image_directory(images),
            components=components,
            groups=groups,
            iterations=iterations,
            seed=seed,
            on_step=update,
        )
    write_atomic(output, weights.to_bytes(), overwrite=force)
    metadata = weights.training
    source = f"{metadata['groups']} groups in {metadata['pictures']} images"
    print_result(f"{output}: {components} components from {source}")
