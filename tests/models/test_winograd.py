import pytest
import torch
import torch.nn.functional as F

from copt_uda.models.winograd import Winograd3x3


@pytest.mark.parametrize("size", [(32, 32), (27, 41), (1, 600)])
def test_it_is_the_plain_convolution_with_its_gradients(size, monkeypatch):
    torch.manual_seed(0)
    layer, maps = Winograd3x3(5, 128), torch.randn(2, 5, *size, requires_grad=True)
    expected, probe = F.conv2d(maps, layer.weight, padding=1), torch.randn(2, 128, *size)
    monkeypatch.setattr(F, "conv2d", None)
    results = [(out, *torch.autograd.grad(out, [maps, layer.weight], probe)) for out in (layer(maps), expected)]
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).norm() < 1e-5 * theirs.norm()
