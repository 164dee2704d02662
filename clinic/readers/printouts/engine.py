"""Character recognition: the two PP-OCR networks in RapidOCR's wheel, on one thread and offline.

They are run directly, because the checks need every likely reading of a number and not only the best.
"""

import os
import unicodedata
from functools import cache
from importlib.metadata import distribution
from typing import Any

import cv2
import numpy as np

from clinic.readers.printouts.geometry import Box

FINDER, READER = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"
PAGE_PIXELS = 1_250_000  # at which lines are looked for; the time goes by this
LINE_HEIGHT = 48  # the reader's input
UNKNOWN = "?"
_SAME_SHAPE = {"−": "-", "–": "-", "—": "-", "一": "-", "〈": "<", "‹": "<", "く": "<", "μ": "µ"}
_SAME_SHAPE |= dict(zip("АВЕКМНОРСТХаеорсхΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEKMHOPCTXaeopcxABEZHIKMNOPTXo", strict=True))

Step = list[tuple[str, float]]  # the likely characters at one place in a line, best first; "" is none

cv2.setNumThreads(1)


@cache
def _network(name: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or the runtime reports its use to its maker
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # a worker would keep the largest page's memory for good
    path = distribution("rapidocr").locate_file(f"rapidocr/models/{name}")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _run(name: str, rgb: np.ndarray) -> np.ndarray:
    planes = rgb[..., ::-1].transpose(2, 0, 1)[None].astype(np.float32)
    return _network(name).run(None, {"x": planes / 127.5 - 1})[0][0]


@cache
def _alphabet() -> tuple[np.ndarray, list[str]]:
    """The reader's outputs that stand for Latin text, and their characters."""
    every = ["", *_network(READER).get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
    plain = [unicodedata.normalize("NFKC", letter) for letter in every]
    plain = [_SAME_SHAPE.get(letter, letter) for letter in plain]
    kept = [at for at, letter in enumerate(plain) if len(letter) <= 1 and letter < "\u0250"]
    return np.array(kept), [*(plain[at] for at in kept), UNKNOWN]


def find_lines(rgb: np.ndarray, pixels: int = PAGE_PIXELS) -> list[Box]:
    """A box round each run of text on a page whose lines are level or upright."""
    height, width = rgb.shape[:2]
    size = [max(32, round(side * (pixels / (height * width)) ** 0.5 / 32) * 32) for side in (width, height)]
    chance = _run(FINDER, cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))[0]
    count, labels, stats, _ = cv2.connectedComponentsWithStats((chance > 0.3).astype(np.uint8))
    mean = np.bincount(labels.ravel(), chance.ravel(), count) / np.maximum(stats[:, 4], 1)
    across, down = width / size[0], height / size[1]
    boxes = []
    for left, top, wide, tall, _ in stats[(mean > 0.5) & (stats[:, 2:4].min(axis=1) >= 3)].tolist():
        core = Box(left * across, top * down, (left + wide) * across, (top + tall) * down)
        # The network marks only a line's core. This is its makers' rule for growing it back.
        boxes.append(core.grown(0.8 * core.width * core.height / (core.width + core.height) + across / 2))
    return boxes


def read_line(pixels: np.ndarray, stretch: float = 1.0) -> list[Step]:
    """What one line of text may say, at even steps from its left edge to its right."""
    height, width = pixels.shape[:2]
    across = min(max(round(stretch * width * LINE_HEIGHT / height / 8) * 8, 16), 3200)
    method = cv2.INTER_AREA if height > LINE_HEIGHT else cv2.INTER_CUBIC
    line = cv2.resize(pixels, (across, LINE_HEIGHT), interpolation=method)
    columns, letters = _alphabet()
    chances = _run(READER, line if line.ndim == 3 else np.dstack([line] * 3))[:, columns]
    chances = np.column_stack([chances, 1 - chances.sum(axis=1)])
    best = np.argsort(-chances, axis=1)[:, :4]
    return [
        [(letters[at], float(step[at])) for at in order if step[at] > 0.001]
        for step, order in zip(chances, best, strict=True)
    ]
