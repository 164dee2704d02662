"""The colours of a thickness map: black through blue, green, yellow and red to white, as on a Cirrus."""

import numpy as np

RNFL_TOP_UM, GCIPL_TOP_UM = 350, 225  # the thickness drawn white
_COLOURS = np.array(
    [(0, 0, 40), (0, 40, 230), (0, 210, 230), (40, 220, 40), (250, 240, 0), (250, 40, 0), (255, 255, 255)]
)
_STOPS = (0, 0.12, 0.25, 0.36, 0.48, 0.7, 1)


def thickness_colours(um: np.ndarray, top_um: float) -> np.ndarray:
    """(height, width, 3) uint8 for a (height, width) map of thickness."""
    return np.stack([np.interp(um / top_um, _STOPS, channel) for channel in _COLOURS.T], axis=2).astype(
        np.uint8
    )
