"""Progress and figures for the commands that rebuild shipped weights."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from ml.models.cards import Card, Estimate, Figure, Tensors, card_markdown, save_version


class PrintedProgress:
    """A `Progress` that prints each new message once."""

    last = ""

    def __call__(self, fraction: float, message: str) -> None:
        if message != self.last:
            self.last = message
            print(f"{fraction:4.0%} {message}", file=sys.stderr, flush=True)


def figure(method: str, measure: str, estimate: Estimate) -> Figure:
    return Figure(method, measure, *(round(v, 4) for v in (estimate.value, estimate.low, estimate.high)))


def ship(card: Card, tensors: Tensors) -> None:
    print(card_markdown(save_version(card, tensors)))


def data_folder(purpose: str | None, files: str) -> Path:
    """The folder named on a recipe's command line."""
    parser = argparse.ArgumentParser(description=purpose)
    parser.add_argument("folder", type=Path, help=f"holds {files}")
    return parser.parse_args().folder


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Save a few small arrays as JSON, a line each."""
    rows = [f' "{name}": {json.dumps(values.round(3).tolist())}' for name, values in arrays.items()]
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    print(f"Wrote {path}")
