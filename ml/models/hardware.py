"""Which device this process runs networks on. Importing it does not import torch."""

import logging
from dataclasses import dataclass
from functools import cache

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    torch_name: str = "cpu"
    name: str = "CPU"
    fault: str = ""  # why a GPU that is present is not used


def _try_out(device: str) -> None:
    """Raise unless the device gives the CPU's answers, with the kernels that scoring and training need."""
    import torch
    from torch.nn import functional

    def gradient(where: str) -> torch.Tensor:
        picture = torch.linspace(-1, 1, 3 * 16 * 16).reshape(1, 3, 16, 16).to(where)
        kernel = torch.linspace(-1, 1, 4 * 3 * 3 * 3).reshape(4, 3, 3, 3).to(where).requires_grad_()
        features = functional.conv2d(picture, kernel).relu().flatten(2)[0]
        return torch.autograd.grad((features @ features.T).mean(), kernel)[0].cpu()

    with torch.inference_mode(False), torch.enable_grad():
        if not torch.allclose(gradient(device), gradient("cpu"), rtol=1e-3, atol=1e-2):
            raise RuntimeError("its answers differ from the CPU's")


@cache
def choose() -> Hardware:
    """The GPU if it passes a trial, or else the CPU. A card too old for PyTorch says it is available."""
    import torch

    if not torch.cuda.is_available():
        return Hardware()
    # TF32 keeps ten bits of mantissa, which would make a score depend on the machine.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic = True
    try:
        _try_out("cuda")
        return Hardware("cuda", torch.cuda.get_device_name())
    except Exception as error:
        log.warning("The GPU failed its trial, so networks run on the CPU", exc_info=True)
        return Hardware(fault=str(error).strip().partition("\n")[0] or type(error).__name__)


def chosen() -> Hardware | None:
    """What `choose` found, or None if nothing has needed it yet."""
    return choose() if choose.cache_info().currsize else None
