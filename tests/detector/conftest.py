import pytest
from torch.nn.functional import conv2d


@pytest.fixture
def cudnn_stand_in(monkeypatch):
    """Its two fused calls, as torch documents them."""

    def add_relu(x, weight, skip, alpha, shift, *geometry):
        return (conv2d(x, weight, shift, *geometry) + alpha * skip).relu()

    monkeypatch.setattr("torch.cudnn_convolution_add_relu", add_relu)
    monkeypatch.setattr("torch.cudnn_convolution_relu", lambda *given: conv2d(*given).relu())
