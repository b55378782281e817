"""Puts a background behind a transparent image."""

import numpy as np
from PIL import Image

_NEARLY_WHITE = 250


def on_white(image: Image.Image) -> Image.Image:
    """Composites an image on white, as a viewer would, and returns it as RGB."""
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def opaque(image: Image.Image) -> Image.Image:
    """Shows the image on white, or on black if all of it would vanish, as white strokes do."""
    if np.min((shown := on_white(image)).getextrema()) < _NEARLY_WHITE:
        return shown
    image = image.convert("RGBA")
    alpha = np.asarray(image.getchannel("A"))
    if alpha.all() or not alpha.any():
        return shown
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("RGB")
