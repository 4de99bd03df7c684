"""Labelled images side by side, as one image."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from subnyq._validation import Array
from subnyq.io.writers import quantize

_GAP, _LABEL_HEIGHT, _FONT_SIZE = 8, 40, 22
_OUTLINE_COLOR = (255, 200, 0)


def make_montage(panels: dict[str, Array], detail: tuple[int, int, int]) -> Array:
    """Arrange images of one size on 0..255, each with its label and an enlarged detail.

    `detail` is (top, left, width); it is half as high as it is wide.
    """
    height, width = next(iter(panels.values())).shape[:2]
    top, left, detail_width = detail
    box = (left, top, left + detail_width, top + detail_width // 2)
    size = (len(panels) * (width + _GAP) + _GAP, _LABEL_HEIGHT + height + width // 2 + 2 * _GAP)
    montage = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(montage), ImageFont.load_default(_FONT_SIZE)
    for index, (label, image) in enumerate(panels.items()):
        panel = Image.fromarray(quantize(image.astype(np.float32), np.uint8)).convert("RGB")
        enlarged = panel.crop(box).resize((width, width // 2), Image.Resampling.NEAREST)
        ImageDraw.Draw(panel).rectangle(box, outline=_OUTLINE_COLOR)
        x = _GAP + index * (width + _GAP)
        draw.text((x + width / 2, _LABEL_HEIGHT / 2), label, "black", font, anchor="mm")
        montage.paste(panel, (x, _LABEL_HEIGHT))
        montage.paste(enlarged, (x, _LABEL_HEIGHT + height + _GAP))
    return np.asarray(montage)
