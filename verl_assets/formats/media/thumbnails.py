"""Small copies of images, to embed in a page."""

import base64
import io

import numpy as np

_SIZE = (480, 480)


def thumbnail(content: bytes) -> str:
    """Return the image as a `data:` URL."""
    from PIL import Image

    with Image.open(io.BytesIO(content)) as image:
        if image.mode.startswith(("I", "F")):  # converting would clip these to white, or to black
            levels = np.nan_to_num(np.asarray(image, np.float32))
            scaled = (levels - levels.min()) / (np.ptp(levels) or 1) * 255
            small = Image.fromarray(scaled.astype(np.uint8)).convert("RGBA")
        else:
            small = image.convert("RGBA")
    small.thumbnail(_SIZE)
    small.save(buffer := io.BytesIO(), "WEBP", quality=80)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
