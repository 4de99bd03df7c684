"""Measurement files, which store their operator."""

import logging
from typing import TYPE_CHECKING, Any
from zipfile import is_zipfile

from subnyq._runtime.tasks import ProgressCallback
from subnyq.cli.inputs import base
from subnyq.cli.inputs.base import Settings, Work
from subnyq.io.arrays import BINARY_SUFFIXES, TABLE_SUFFIXES, ArraySource
from subnyq.io.filesystem import FileError
from subnyq.io.measurements import (
    check_probe,
    is_measurement_file,
    is_same_operator,
    read_measurements,
)
from subnyq.io.writers import OutputSpec
from subnyq.operators import Operator
from subnyq.registry import choose_default_method

if TYPE_CHECKING:
    from subnyq.reconstruction import Result

_log = logging.getLogger(__name__)


class MeasurementFileInput:
    suffixes: tuple[str, ...] = (".npz",)

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._common: tuple[Operator, Settings] | None = None

    def read(self, source: ArraySource) -> Work:
        is_truncated = source.suffix == ".npz" and not is_zipfile(source.file)
        is_array = source.suffix in (*BINARY_SUFFIXES, *TABLE_SUFFIXES) and not is_truncated
        if is_array and not is_measurement_file(source.file):
            raise FileError(
                f"{source}: not a measurement file; for readings give --matrix, --patterns or "
                "--operator, and for k-space --kspace"
            )
        stored = read_measurements(source.file)
        if self._common is None or not is_same_operator(self._common[0], stored.op):
            self._common = (stored.op, self._settings)
            network, chosen = stored.op.trained_model, self._settings.keys() & {"method", "weights"}
            if network and not chosen and (method := choose_default_method(stored.op)) != network:
                _log.info("%s: using %s; for %s, give its --weights", source, method, network)
        op = stored.op
        frame_count = op.shape[0] if op.has_frame_axis else None
        spec = OutputSpec(
            op.shape[op.has_frame_axis :], stored.depth, frame_count, op.complex_image
        )
        is_simulated = stored.depth is not None and stored.noise is not None
        defaults = {"noise": stored.noise, "calibrate": not is_simulated}
        return spec, self._common, [(stored.y, defaults, stored.probe)]

    @staticmethod
    def solve(common: Any, item: Any, report: ProgressCallback) -> Result:
        (op, settings), (y, defaults, probe) = common, item
        check_probe(op, probe)
        return base.reconstruct_item(y, op, defaults | settings, report)
