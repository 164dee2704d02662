"""A pydicom decoding plug-in, on imagecodecs, for the JPEG forms that Pillow does not read.

pydicom's own plug-ins for them need pylibjpeg-libjpeg, which is under the GPL, or GDCM, which can abort the
process on a damaged file.
"""

from typing import Any

from pydicom import uid
from pydicom.pixels import get_decoder

SYNTAXES = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
DECODER_DEPENDENCIES = dict.fromkeys(SYNTAXES, ("imagecodecs",))  # pydicom asks for this and `is_available`


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(source: bytes, runner: Any) -> bytes:
    """One frame's samples, pixel by pixel, in the colour space that the data set states."""
    import imagecodecs

    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(source)
    else:
        unconverted = "RGB" if runner.samples_per_pixel == 3 else None
        values = imagecodecs.jpeg8_decode(source, colorspace=unconverted, outcolorspace=unconverted)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return values.tobytes()


def register() -> None:
    for syntax in SYNTAXES:
        get_decoder(syntax).add_plugin("imagecodecs", (__name__, decode_frame.__name__))
