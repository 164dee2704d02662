"""Running networks: on a GPU that works, in full precision, and on the CPU when its memory runs out."""

import logging
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from ml.models import hardware
from ml.models.cards import BadWeights, Tensors, Weights
from ml.models.contract import Inputs, Options

T = TypeVar("T")
Build = Callable[[Options], nn.Module]

CPU = torch.device("cpu")
log = logging.getLogger(__name__)
_networks: WeakKeyDictionary[Weights, dict[tuple[str, torch.device], nn.Module]] = WeakKeyDictionary()


def best_device() -> torch.device:
    return torch.device(hardware.choose().torch_name)


def _out_of_memory(error: RuntimeError) -> bool:
    """cuBLAS, cuDNN and the driver each report it their own way."""
    signs = ("out of memory", "alloc_failed", "allocation_failed")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error).lower() for sign in signs)


def on_best_device(work: Callable[[torch.device], T]) -> T:
    """Do `work` on the GPU if there is one, and again on the CPU if the GPU's memory runs out."""
    device = best_device()
    if device != CPU:
        try:
            return work(device)
        except RuntimeError as error:
            if not _out_of_memory(error):
                raise
            log.warning("The GPU ran out of memory; continuing on the CPU")
        torch.cuda.empty_cache()
    return work(CPU)


def tensors_of(module: nn.Module) -> Tensors:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_into(module: nn.Module, tensors: Tensors) -> nn.Module:
    """Put the weights into the module, widening half-precision ones to its own type."""
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
    except RuntimeError as error:
        raise BadWeights("The weights do not fit this model's network.") from error
    return module


def network(weights: Weights, build: Build, device: torch.device = CPU) -> nn.Module:
    """`build(card.options)` with these weights, ready to score. Built once for each device."""
    built = _networks.setdefault(weights, {})
    key = (build.__qualname__, device)
    if key not in built:
        with torch.inference_mode(False):  # or an explanation could not differentiate it later
            built[key] = load_into(build(weights.card.options), weights.tensors).to(device).eval()
    return built[key]


def to_device(inputs: Inputs, device: torch.device) -> list[torch.Tensor]:
    """Move the inputs to the device as float32, unscaled: a uint8 picture stays 0 to 255."""
    return [torch.tensor(array).to(device, torch.float32) for array in inputs]


def positive_probability(logits: torch.Tensor) -> torch.Tensor:
    """The positive class's probability, from two logits (softmax) or one (sigmoid)."""
    return logits.softmax(-1)[..., 1] if logits.shape[1:] == (2,) else logits.reshape(-1).sigmoid()


def run_network(weights: Weights, build: Build, inputs: Inputs) -> np.ndarray:
    """The positive class's probability for a batch."""

    @torch.inference_mode()
    def work(device: torch.device) -> np.ndarray:
        logits = network(weights, build, device)(*to_device(inputs, device))
        return positive_probability(logits).cpu().numpy()

    return on_best_device(work)
