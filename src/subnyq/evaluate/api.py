"""`subnyq.compare`."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array
from subnyq.evaluate.comparison import Comparison
from subnyq.evaluate.method_specs import MethodArgument, parse_methods
from subnyq.evaluate.runner import run_comparison
from subnyq.io.arrays import ArraySource
from subnyq.io.discovery import collect_inputs
from subnyq.io.filesystem import PathLike
from subnyq.operators.config import OperatorConfig

type ImageArgument = PathLike | ArrayLike


def compare(
    images: ImageArgument | Iterable[ImageArgument] | Mapping[str, ImageArgument],
    methods: MethodArgument | Iterable[MethodArgument] | Mapping[str, MethodArgument] = (
        "linear",
        "adaptive",
    ),
    rates: float | Iterable[float] | None = None,
    *,
    noise: float | Iterable[float] = 0.0,
    known_noise: bool = True,
    operator: str | None = None,
    effort: str = "balanced",
    seed: int = 0,
    grey: bool = False,
    video: bool = False,
    peak: float | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], object] | None = None,
    **operator_settings: Any,
) -> list[dict[str, Any]]:
    """Score methods on every image, rate and noise level, as ``subnyq compare`` does.

    Parameters
    ----------
    images : array, path, or a sequence or mapping of them
        Images of shape (height, width[, channels]), files, or directories of files. The keys of a
        mapping are the images' names. Each image is scaled so that its peak is 255.
    methods : method, or a sequence or mapping of methods
        A method is a string as in ``--methods``, such as ``"tv@weight=2"``; a `Prior`; a denoiser
        ``function(image, sigma)``; a solver ``function(y, op)``; or a pair ``(method, settings)``.
        The keys of a mapping are the display names.
    rates : float or sequence of float, optional
        Measurements per pixel. Omit it for an operator that fixes its own rate.
    noise : float or sequence of float
        Standard deviations of the Gaussian noise added to the measurements, in their units.
    known_noise : bool
        Whether every method is given the noise level, zero included, or has to estimate it.
    operator : str, optional
        A value of ``--operator``. The default is "spectral", or "matrix" if `matrix` is given.
    effort : {"fast", "balanced", "best"}
    seed : int
        Seed of the operator and of the noise.
    grey : bool
        Whether to convert color images to luminance.
    video : bool
        Whether arrays are clips with frames first. A video operator implies it.
    peak : float, optional
        The value of white in the images' units. By default it is inferred for each image.
    output : path, optional
        A directory for the tables, charts, reconstructions and report.
    overwrite, resume : bool
        Whether to replace the results in `output`, or to reuse the trials that it holds.
    scheduler : str, optional
        The address of a Dask scheduler that runs the trials.
    on_progress : callable, optional
        Called with the numbers of finished trials and of all trials.
    **operator_settings
        The operator's options, such as ``block=32`` or ``mask=array``.

    Returns
    -------
    list of dict
        One row for each trial, with the keys "image", "method", "operator", "rate", "noise",
        "psnr" (dB), "ssim", "seconds", "stored_rate", "error" and "peak". A failed trial has
        None for its scores, and issues a RuntimeWarning.

    Examples
    --------
    >>> image = np.add.outer(np.arange(32), np.arange(32)).astype(np.uint8)
    >>> rows = sq.compare({"ramp": image}, {"Linear": "linear"}, [0.1, 0.3])
    >>> [(row["image"], row["method"], row["rate"]) for row in rows]
    [('ramp', 'Linear', 0.1), ('ramp', 'Linear', 0.3)]
    """
    if resume and output is None:
        raise ValueError("resume needs output, the directory of the earlier run")
    name = operator or ("matrix" if "matrix" in operator_settings else "spectral")
    config, input_paths = OperatorConfig(name, seed, **operator_settings), set()
    for option in config.entry.options:
        value = config.settings.get(option.name)
        if option.is_path and isinstance(value, str | os.PathLike):
            input_paths.add(ArraySource.parse(value).file.resolve())
            config.settings[option.name] = (option.read or str)(os.fspath(value))
    comparison = Comparison(
        config,
        parse_methods(methods, effort),
        [None] if rates is None else [*_list_numbers(rates)],
        _list_numbers(noise),
        known_noise,
    )
    results = run_comparison(
        comparison,
        _name_images(images, comparison.input_suffixes, input_paths),
        output_path=None if output is None else Path(output),
        input_paths=input_paths,
        overwrite=overwrite,
        resume=resume,
        is_gray=grey,
        is_video=video,
        peak=peak,
        scheduler=scheduler,
        on_invalid_image=_raise_error,
        on_failure=lambda message: warnings.warn(message, RuntimeWarning, stacklevel=4),
        on_progress=on_progress or (lambda finished_count, trial_count: None),
    )
    return results.list_rows()


def _list_numbers(values: float | Iterable[float]) -> list[float]:
    return list(
        dict.fromkeys(
            map(
                float,
                values
                if isinstance(values, Iterable) and not isinstance(values, str)
                else [values],
            )
        )
    )


def _name_images(
    images: Any, suffixes: tuple[str, ...], excluded: set[Path]
) -> dict[str, ArraySource | Array]:
    """Files are named by their stems, and arrays by their indices."""
    if isinstance(images, str | os.PathLike) or hasattr(images, "__array__"):
        images = [images]
    pairs = list(images.items() if isinstance(images, Mapping) else enumerate(images))
    if not pairs:
        raise ValueError("images is empty")
    if not isinstance(images, Mapping) and all(isinstance(x, str | os.PathLike) for _, x in pairs):
        paths = [os.fspath(path) for _, path in pairs]
        inputs = collect_inputs(paths, suffixes, excluded=excluded)
        return {name: source for source, name in inputs.items()}
    return {
        str(name): ArraySource.parse(x) if isinstance(x, str | os.PathLike) else np.asarray(x)
        for name, x in pairs
    }


def _raise_error(error: ValueError) -> NoReturn:
    raise error
