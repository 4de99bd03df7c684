"""The operator interface: all that solvers, calibration and readers may use."""

import inspect
from abc import ABC, abstractmethod
from annotationlib import Format
from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, as_finite

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

    from subnyq.operators.blocks import BlockRegion
    from subnyq.operators.pattern_sample import PatternSample

type DataStep = Callable[[Array, float], Array]
"""`step(image, damping)` minimises ||A x - y||^2 + damping ||x - image||^2 over x."""


class Operator(ABC):
    """A linear map A from images to measurements.

    A subclass sets `shape` and `out_shape`, and implements `_forward` and `_adjoint`. Everything
    else has a default. Overriding `data_step` with a closed form makes reconstruction faster.

    Attributes
    ----------
    shape : tuple of int
        Shape of the image: (height, width) or (height, width, channels), preceded by the number of
        frames if `has_frame_axis` is set.
    out_shape : tuple of int
        Shape of the measurements `y`.
    complex_image, complex_data : bool
        Whether the image, and `y`, are complex.
    channelwise : bool
        Whether the same patterns measure each channel, with channels on the last axis of `y`.
    has_frame_axis : bool
        Whether the first axis of the image is time.
    is_spectral : bool
        Whether the channels are the bands of a spectral cube.
    min_damping : float
        Lower bound that `data_step` applies to `damping`, for operators that are known only
        approximately, such as those with estimated coil maps.
    trained_model : str or None
        Name of the network that was trained jointly with the operator's matrix.
    has_trained_weights : bool
        Whether the weights of `trained_model` are available.
    regions : sequence of BlockRegion
        The block structure of an operator that measures each block separately; otherwise empty.

    Examples
    --------
    >>> class RowSums(sq.Operator):
    ...     shape, out_shape = (8, 8), (4, 8)
    ...
    ...     def _forward(self, image):
    ...         return image[0::2] + image[1::2]
    ...
    ...     def _adjoint(self, y):
    ...         return y.repeat(2, axis=0)
    >>> RowSums()
    RowSums(shape=(8, 8), rate=0.5)
    """

    shape: tuple[int, ...]
    out_shape: tuple[int, ...]
    complex_image = False
    complex_data = False
    channelwise = False
    has_frame_axis = False
    is_spectral = False
    min_damping = 0.0
    trained_model: str | None = None
    has_trained_weights = False
    regions: Sequence[BlockRegion] = ()

    def __call__(self, image: ArrayLike) -> Array:
        """Measure an image.

        Parameters
        ----------
        image : array_like of shape `shape`
            In any units. Single precision is preserved.

        Returns
        -------
        y : ndarray of shape `out_shape`
            A x, in the units of `image`.
        """
        return self._forward(self._check_array("image", image, self.shape, self.complex_image))

    def adjoint(self, y: ArrayLike) -> Array:
        """Apply the conjugate transpose.

        Parameters
        ----------
        y : array_like of shape `out_shape`
            Measurements. Single precision is preserved.

        Returns
        -------
        ndarray of shape `shape`
            A^H y, or its real part if the image is real.
        """
        return self._adjoint(self.check_measurements(y))

    @property
    def count(self) -> int:
        """Number of entries of `y` that are measurements."""
        return prod(self.out_shape)

    @property
    def rate(self) -> float:
        """Ratio of real numbers measured to real numbers in the image."""
        measured = self.count * (1 + self.complex_data)
        return measured / (prod(self.shape) * (1 + self.complex_image))

    @property
    def effective_rate(self) -> float:
        """The rate that selects a method's defaults; below `rate` if measurements are redundant."""
        return self.rate

    @abstractmethod
    def _forward(self, image: Array) -> Array:
        """Return A x for a validated image, in its precision."""

    @abstractmethod
    def _adjoint(self, y: Array) -> Array:
        """Return A^H y for validated measurements, in their precision."""

    def data_step(self, y: Array) -> DataStep:
        """Return the proximal operator of the data term.

        The default uses conjugate gradients, warm-started from the previous call.

        Parameters
        ----------
        y : ndarray of shape `out_shape`
            Validated measurements.

        Returns
        -------
        callable
            ``step(image, damping)`` minimises ``||A x - y||^2 + damping ||x - image||^2`` over x,
            and may overwrite `image`. With zero damping it returns the least-squares solution
            nearest to `image`.
        """
        from subnyq.operators.cgls import CGLSStep

        # With an incorrect adjoint, CGLS would converge silently to an incorrect image.
        check_adjoint(self, tolerance=0.02)
        return CGLSStep(self._forward, self._adjoint, y)

    def get_measurement_indices(self) -> Array:
        """Return the flat indices of the `count` entries of `y` that are measurements."""
        return np.arange(prod(self.out_shape))

    def exclude_measurements(self, indices: ArrayLike) -> Operator:
        """Return the operator for a subset of the measurements.

        Parameters
        ----------
        indices : array_like of int
            Flat indices into `y` of the measurements to exclude.

        Returns
        -------
        Operator
            It has the same `out_shape`, outputs zero at `indices` and ignores `y` there.
        """
        from subnyq.operators.subset import Subset

        return Subset(self, indices)

    def get_initial_guess(self, y: Array) -> Array:
        """Return the image from which the linear estimate iterates; it affects only the speed."""
        return np.zeros(self.shape, np.complex64 if self.complex_image else np.float32)

    def estimate_noise(self, y: Array) -> float | None:
        """Return the noise standard deviation that redundancy in `y` shows; None without any."""
        return None

    def sample_patterns(self, count: int) -> PatternSample | None:
        """Return about `count` patterns for the layout check, or None, which skips the check."""
        return None

    def get_layout_alternatives(self, count: int) -> dict[str, PatternSample]:
        """Return `sample_patterns(count)` for other common layouts, keyed by their description."""
        return {}

    def get_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments from which `from_arguments` rebuilds the operator.

        The default reads one attribute for each parameter of the constructor, by the same name.
        Values may be JSON values, arrays, sparse matrices, operators or lists of operators.
        """
        names = inspect.signature(type(self), annotation_format=Format.FORWARDREF).parameters
        if missing := [name for name in names if not hasattr(self, name)]:
            raise ValueError(
                f"{self!r} cannot be saved: store the constructor's argument {missing[0]!r} in an "
                "attribute of that name, or override get_arguments"
            )
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Operator:
        """Rebuild an operator from the result of `get_arguments`."""
        return cls(**arguments)

    def check_measurements(self, y: ArrayLike) -> Array:
        """Return `y` as a finite floating-point array of `out_shape`, or raise ValueError."""
        return self._check_array("y", y, self.out_shape, self.complex_data)

    def to_scipy(self) -> LinearOperator:
        """Return the same map on flattened arrays, as a SciPy linear operator.

        With a real image and complex data the map is linear over the reals only, so each
        measurement becomes two outputs, real part first.
        """
        from scipy.sparse.linalg import LinearOperator

        is_interleaved = self.complex_data and not self.complex_image

        def apply_forward(image: Array) -> Array:
            y = self(image.reshape(self.shape)).ravel()
            return y.view(y.real.dtype) if is_interleaved else y

        def apply_adjoint(flat: Array) -> Array:
            y = flat[0::2] + 1j * flat[1::2] if is_interleaved else flat
            return self.adjoint(y.reshape(self.out_shape)).ravel()

        shape = (prod(self.out_shape) * (1 + is_interleaved), prod(self.shape))
        dtype = np.complex128 if self.complex_image else np.float64
        return LinearOperator(shape, apply_forward, apply_adjoint, dtype=dtype)

    def _check_array(
        self, name: str, values: ArrayLike, shape: tuple[int, ...], is_complex: bool
    ) -> Array:
        array = as_finite(name, values)
        if array.shape != shape:
            raise ValueError(f"{name} has shape {array.shape}, but {self!r} needs {shape}")
        if is_complex:
            return array.astype(np.result_type(array, np.complex64), copy=False)
        if np.iscomplexobj(array):
            raise ValueError(f"{name} is complex, but {self!r} needs real values")
        return array

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, rate={self.rate:.3g})"


class OrthonormalOperator(Operator):
    """An operator with A A^H = I, whose data step costs one forward and one adjoint."""

    def data_step(self, y: Array) -> DataStep:
        def step(image: Array, damping: float) -> Array:
            image += self._adjoint((y - self._forward(image)) / (1 + damping))
            return image

        return step

    def exclude_measurements(self, indices: ArrayLike) -> Operator:
        from subnyq.operators.subset import OrthonormalSubset

        return OrthonormalSubset(self, indices)


def check_adjoint(op: Operator, *, tolerance: float = 1e-4, seed: int = 0) -> None:
    """Check that <A x, y> = <x, A^H y> for random x and y.

    Real parts are compared, which also covers real images with complex data.

    Parameters
    ----------
    op : Operator
        The operator to check.
    tolerance : float
        Largest accepted difference, relative to ||A x||.
    seed : int
        Seed of x and y.

    Raises
    ------
    ValueError
        If the two products differ. The message gives both.

    Examples
    --------
    >>> sq.check_adjoint(sq.Hadamard((16, 16), rate=0.25))
    """
    rng = np.random.default_rng(seed)

    def sample_normal(shape: tuple[int, ...], is_complex: bool) -> Array:
        values = rng.standard_normal(shape)
        return values + 1j * rng.standard_normal(shape) if is_complex else values

    x = sample_normal(op.shape, getattr(op, "complex_image", False))
    measured = op(x)
    y = sample_normal(measured.shape, np.iscomplexobj(measured))
    forward, backward = float(np.vdot(measured, y).real), float(np.vdot(x, op.adjoint(y)).real)
    # The product is of the order of ||A x||, but can be near zero by chance.
    scale = max(abs(forward), float(np.linalg.norm(measured)))
    if not abs(forward - backward) <= tolerance * scale:
        raise ValueError(
            f"the adjoint of {op!r} does not match it: <A x, y> = {forward:.6g}, "
            f"but <x, adjoint(y)> = {backward:.6g}"
        )
