"""A worker's trial of its GPU, with a card that only pretends to be there."""

import pytest
import torch
from django.urls import reverse

from clinic.jobs import watchdog
from clinic.jobs.models import Worker
from ml.models import device, hardware
from tests.support import one_line

TOO_OLD = "CUDA error: no kernel image is available for execution on the device"


def too_old(tensor):
    raise RuntimeError(f"{TOO_OLD}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")


@pytest.fixture
def start_with(db, monkeypatch):
    """start_with(card) starts the networks' worker, where `card` does the moving of a tensor to the GPU."""

    def start(card):
        move = torch.Tensor.to
        monkeypatch.setattr(torch.Tensor, "to", lambda t, to: card(t) if to == "cuda" else move(t, to))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "A pretended card")
        monkeypatch.setattr(watchdog.shutil, "which", lambda program: program)
        monkeypatch.setattr(watchdog.broker, "prepare", lambda: None)
        monkeypatch.setattr(watchdog, "_queues", lambda _: ["models"])
        with torch.inference_mode():  # as when a score is the first to ask
            watchdog.warm_up(None)
        watchdog.beat(["models"])
        return Worker.objects.get()

    hardware.choose.cache_clear()
    yield start
    hardware.choose.cache_clear()


@pytest.mark.parametrize(("card", "fault"), [(too_old, TOO_OLD), (torch.zeros_like, "its answers differ")])
def test_a_card_that_fails_its_trial_is_not_used_and_status_says_why(start_with, signed_in, card, fault):
    assert start_with(card).device == "CPU"
    assert device.on_best_device(lambda where: where.type) == "cpu"
    page = one_line(signed_in("admin").get(reverse("operations:status")).text)
    assert "The GPU failed its test" in page and fault in page and "LAUNCH_BLOCKING" not in page


def test_a_card_that_passes_is_used(start_with):
    worker = start_with(torch.clone)
    assert (worker.device, worker.gpu_fault, device.best_device().type) == ("A pretended card", "", "cuda")
