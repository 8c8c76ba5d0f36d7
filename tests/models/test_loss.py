import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from copt_uda import CoPTLoss


def by_loop(features, labels, text, bank, decay, centred):
    """The loss written out class by class. Updates `bank`."""
    (h, w), (height, width) = features.shape[2:], labels.shape[1:]
    sampled = labels[:, [j * (height - 1) // max(h - 1, 1) for j in range(h)]][
        :, :, [j * (width - 1) // max(w - 1, 1) for j in range(w)]
    ]
    present = [c for c in range(len(text)) if (sampled == c).any()]
    rows = [decay * bank[c] + (1 - decay) * features.permute(0, 2, 3, 1)[sampled == c].mean(0) for c in present]
    for c, row in zip(present, rows, strict=True):
        bank[c] = row.detach()
    if len(present) < 2:
        return 0 * features.sum()
    pixels, words = torch.stack(rows), text[present]
    if centred and len(present) > 2:
        pixels, words = pixels - pixels.mean(0), words - words.mean(0)
    return 1 - torch.cosine_similarity(pixels.cov().flatten(), words.cov().flatten(), dim=0, eps=0)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    pools=st.lists(st.lists(st.sampled_from([0, 1, 2, 3, 4, 255]), min_size=1, max_size=6), min_size=1, max_size=3),
    cells=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    decay=st.sampled_from([0, 0.1, 0.5, 0.9]),
    centred=st.booleans(),
)
def test_equals_a_loop_over_the_classes_present(pools, cells, decay, centred):
    torch.manual_seed(0)
    text, bank = torch.randn(5, 7).double(), torch.zeros(5, 6).double()
    loss_fn = CoPTLoss(text, 6, decay, centred=centred)
    for pool in pools:
        features = torch.randn(2, 6, *cells, dtype=torch.float64, requires_grad=True)
        labels = torch.tensor(pool)[torch.randint(len(pool), (2, 17, 23))]
        loss, expected = loss_fn(features, labels), by_loop(features, labels, text, bank, decay, centred)
        torch.testing.assert_close(loss, expected)
        torch.testing.assert_close(*(torch.autograd.grad(value, features) for value in (loss, expected)))
        torch.testing.assert_close(loss_fn.bank, bank)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("values", [[255], [1], [1, 2]])
@pytest.mark.parametrize("scale", [0, 1])
def test_is_finite_with_few_classes_and_dead_features(values, centred, scale):
    features = (scale * torch.randn(1, 6, 2, 2)).requires_grad_()
    loss = CoPTLoss(torch.randn(3, 5), 6, centred=centred)(features, torch.tensor(values * 4)[:4].view(1, 2, 2))
    loss.backward()
    assert loss.isfinite() and features.grad.isfinite().all()
    assert len(values) > 1 or loss == 0


def test_with_two_classes_the_centred_loss_is_the_papers():
    torch.manual_seed(0)
    text, features = torch.randn(3, 5), torch.randn(1, 6, 2, 2, requires_grad=True)
    plain, centred = (CoPTLoss(text, 6, centred=on)(features, torch.tensor([[[0, 2], [2, 0]]])) for on in (False, True))
    assert centred == plain > 0.01 and torch.autograd.grad(centred, features)[0].norm() > 0.01


def test_stays_in_float32_under_autocast():
    text, features, labels = (
        torch.randn(4, 9),
        torch.randn(2, 16, 4, 4).bfloat16(),
        torch.randint(4, (2, 8, 8)),
    )
    with torch.autocast("cpu", torch.bfloat16):
        mixed = CoPTLoss(text, 16)(features, labels)
    assert mixed.dtype == torch.float32 and mixed == CoPTLoss(text, 16)(features.float(), labels)


def test_the_bank_is_saved_and_rests_in_eval_mode():
    loss_fn, batch = CoPTLoss(torch.randn(4, 9), 16), (torch.randn(2, 16, 4, 4), torch.randint(4, (2, 8, 8)))
    loss_fn.eval()(*batch)
    assert not loss_fn.bank.any()
    loss_fn.train()(*batch)
    assert loss_fn.state_dict()["bank"].any()


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="N×16×h×w"):
        CoPTLoss(torch.randn(4, 9), 16)(torch.randn(2, 8, 4, 4), torch.zeros(2, 8, 8))
