import pytest
import torch
import torch.nn.functional as F


@pytest.fixture(autouse=True)
def _quick_float64_depthwise(monkeypatch):
    """In float64 PyTorch runs a depthwise convolution channel by channel. This is the same sum, all at once."""
    stock = F.conv2d

    def conv2d(maps, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
        if maps.dtype != torch.float64 or groups == 1:
            return stock(maps, weight, bias, stride, padding, dilation, groups)
        assert (weight.shape, stride, padding, dilation) == ((groups, 1, 3, 3), *[(1, 1)] * 3)
        (h, w), padded = maps.shape[2:], F.pad(maps, (1, 1, 1, 1))
        taps = (padded[:, :, i : i + h, j : j + w] * weight[:, :, i, j, None] for i in range(3) for j in range(3))
        return sum(taps, bias[:, None, None])

    monkeypatch.setattr(F, "conv2d", conv2d)
