"""The step by itself, on random batches."""

from functools import partial

import numpy as np
import pytest
import torch
from published_step import PublishedStep
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from workload import count_tflop, make_batch, make_step

from copt_uda import CoPTLoss
from copt_uda.train.data.sampling.batch import draw
from copt_uda.train.method.losses import pixel_loss
from copt_uda.train.method.passes import Pass, View
from copt_uda.train.method.phases import Phase
from copt_uda.train.method.processes import Processes
from copt_uda.train.method.teachers import Teacher
from copt_uda.train.records.history import Meter

CPU, META = torch.device("cpu"), torch.device("meta")
SMALL = {"model.encoder": "mit-b0", "model.head_width": 16, "data.crop": 128, "runtime.precision": "float32"}
NO_DROPOUT = {"model.dropout": 0, "model.drop_path": 0}


def gradient(step):
    return torch.cat([parameter.grad.flatten() for parameter in step.student.parameters() if parameter.requires_grad])


def run_once(settings, device=CPU, preset="gta2cs"):
    step = make_step(device, SMALL | settings, preset)
    outcome = step.compute_gradients(step.phases[-1], make_batch(step, 0))
    return step, {name: loss.item() for name, loss in outcome.losses.items()}


@pytest.mark.parametrize("hrda", [False, True])
def test_copts_gradient_is_mics_plus_the_copt_loss_on_the_source_features(hrda):
    settings = NO_DROPOUT | {"model.hrda": hrda, "teacher.threshold": 0}
    (copt, _), (mic, _) = run_once(settings), run_once(settings | {"method": "mic"})
    difference = gradient(copt) - gradient(mic)

    student, images = mic.student, make_batch(mic, 0).images
    student.zero_grad(set_to_none=False)
    features = student.last_features(student.normalise(images.source), student.encoder)
    CoPTLoss(copt.parts["copt"].text, 256)(features, images.labels).backward()
    assert gradient(mic).norm() > 0.01
    assert (difference - gradient(mic)).norm() < 1e-4 * gradient(mic).norm()


@pytest.mark.parametrize(
    ("method", "terms"),
    [
        ("source-only", {"source", "feature_distance"}),
        ("dacs", {"source", "feature_distance", "mix"}),
        ("mic", {"source", "feature_distance", "mix", "masked"}),
        ("copt", {"source", "feature_distance", "mix", "masked", "copt"}),
    ],
)
def test_each_method_has_its_terms_and_one_backward_pass_for_the_source(method, terms, monkeypatch):
    calls, backward = [], torch.Tensor.backward
    monkeypatch.setattr(torch.Tensor, "backward", lambda loss: calls.append(backward(loss)))
    assert run_once({"method": method, "model.hrda": False, "data.crop": 32})[1].keys() == terms
    assert len(calls) == len(terms & {"source", "mix", "masked"})


class OnlyMeta(TorchDispatchMode):
    """`meta` refuses reads and shapes that depend on values. This also refuses CPU tensors among its own."""

    def __init__(self):
        super().__init__()
        self.operations = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        devices = {leaf.device.type for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)}
        assert len(devices) < 2, f"{function} mixes {devices}"
        self.operations += "meta" in devices
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("gta2cs", {"model.encoder": "mit-b1"}),  # the blocks of mit-b5, and fewer of them
        ("cs2dz-512", {"model.encoder": "resnet10t", "colour.source": True, "batch_size": 4}),
        ("gta2cs-dinov2", {"model.encoder": "dinov2-small", "copt.centred": True}),
    ],
)
def test_a_full_size_step_reads_nothing_from_the_device(preset, settings):
    step = make_step(META, settings, preset)
    batch, meter = make_batch(step, 0), Meter(step, [str(row) for row in range(19)], Processes(META))
    with OnlyMeta() as mode:
        meter.add(batch, step(1, batch))
    assert mode.operations > 1000


def test_the_papers_step_is_within_its_budget_of_operations():
    assert 0 < count_tflop({}) <= 14.7


def test_the_benchmarks_baseline_computes_the_same_step():
    step = make_step(CPU, SMALL | NO_DROPOUT | {"teacher.threshold": 0, "colour.blur_probability": 1})
    baseline, batch = PublishedStep(step), make_batch(step, 0)
    losses = {name: loss.item() for name, loss in step(0, batch).losses.items()}
    assert baseline(0, batch) == pytest.approx(losses, rel=1e-4, abs=1e-6)
    assert (gradient(step) - gradient(baseline)).norm() < 1e-2 * gradient(step).norm()


@pytest.mark.parametrize("device", ["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def test_a_bfloat16_step_stays_close_to_float32(device):
    settings = NO_DROPOUT | {"teacher.threshold": 0}
    (exact, exact_losses), (mixed, losses) = (
        run_once(settings | {"runtime.precision": precision}, torch.device(device))
        for precision in ("float32", "bfloat16")
    )
    cosine = torch.cosine_similarity(gradient(exact).double(), gradient(mixed).double(), dim=0).item()
    print(f"bfloat16 {losses}\nfloat32 {exact_losses}\ncosine of the gradients {cosine:.4f}")
    assert losses != exact_losses and losses == pytest.approx(exact_losses, rel=0.01, abs=1e-3)
    assert cosine > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("setting", ["runtime.cuda_graph", "runtime.activation_checkpointing"])
@pytest.mark.parametrize("preset", ["gta2cs", "own-data-gpu"])
def test_gpu_options_give_the_eager_losses(preset, setting, precision):
    """The own-data recipe changes its passes half-way, and so captures a second graph."""
    settings = NO_DROPOUT | SMALL | {"runtime.precision": precision, "steps": 10, "teacher.threshold": 0}
    settings |= {} if preset == "gta2cs" else {"model.encoder": "dinov2-small", "data.crop": 112}
    totals = [[], []]
    for on, losses in zip((False, True), totals, strict=True):
        step = make_step(torch.device("cuda"), settings | {setting: on}, preset)
        for t in range(10):
            batch = make_batch(step, t)
            losses.append(sum(step(t, batch).losses.values()).item())
    assert totals[1] == pytest.approx(totals[0], rel=5e-3)


def test_a_compiled_step_gives_the_eager_losses_and_gradients(monkeypatch):
    """Both passes are traced. Making C++ of them would take most of a minute, and is PyTorch's own work."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    settings = NO_DROPOUT | {"model.encoder": "test_vit", "model.hrda": False, "data.crop": 32}
    settings |= {"model.head_width": 4, "batch_size": 1, "feature_distance.weight": 0, "method": "source-only"}
    settings |= {"runtime.precision": "bfloat16"}
    torch._dynamo.utils.counters.clear()
    (eager, expected), (compiled, losses) = (run_once(settings | {"runtime.compile": on}) for on in (False, True))
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > 0
    assert losses == pytest.approx(expected, rel=1e-4)
    assert (gradient(compiled) - gradient(eager)).norm() < 1e-3 * gradient(eager).norm()
    with torch.compiler.set_stance("fail_on_recompile"):
        compiled.compute_gradients(compiled.phases[-1], make_batch(compiled, 1))


def test_layer_decay_and_freezing():
    settings = {"model.encoder": "dinov2-small", "model.freeze_blocks": 10, "optimizer.layer_decay": 0.5}
    step = make_step(META, settings, "gta2cs-dinov2")
    encoder = step.student.encoder.body
    group_of = {parameter: group for group in step.optimizer.param_groups for parameter in group["params"]}
    assert [group_of[block.mlp.fc1.weight]["base_lr"] for block in encoder.blocks[10:]] == [0.7e-5, 1.4e-5]
    assert group_of[encoder.norm.weight]["weight_decay"] == 0
    assert not any(p.requires_grad for p in [encoder.pos_embed, *encoder.blocks[9].parameters()])
    assert not encoder.patch_embed.proj.weight.requires_grad


def test_batch_norm_in_the_encoder_has_no_weight_decay():
    step = make_step(META, {"model.encoder": "resnet10t"})
    decay = {parameter: group["weight_decay"] for group in step.optimizer.param_groups for parameter in group["params"]}
    assert (decay[step.student.encoder.body.bn1.weight], decay[step.student.head.bottleneck.bn.weight]) == (
        0,
        0.01,
    )


def test_the_shuffled_control_leaves_no_class_its_own_text():
    plain, shuffled = (make_step(CPU, SMALL | {"copt.shuffle_text": on}).parts["copt"].text for on in (False, True))
    assert (plain != shuffled).any(1).all() and plain.sort(0).values.equal(shuffled.sort(0).values)


def test_the_mirrored_teacher_labels_a_mirrored_image_the_same():
    step = make_step(CPU, SMALL | {"teacher.mirror": True, "model.hrda": False})
    images, teacher = torch.randn(2, 3, 32, 32), step.phases[-1].teacher
    assert teacher.probabilities(images).equal(teacher.probabilities(images.flip(3)).flip(3))


def test_a_new_pass_and_a_new_teacher_are_a_class_each():
    class Plain(Pass):
        name = "plain"

        def view(self, batch, pseudo):
            return View(batch.images.target, pseudo.labels, pseudo.weights, batch.draws.corners[0])

    class AllSky(Teacher):
        def probabilities(self, images):
            return (torch.arange(19) == 10).float()[:, None, None].expand(len(images), -1, *images.shape[2:])

        def update(self, steps_done):
            pass

    step = make_step(CPU, SMALL | {"model.hrda": False, "data.crop": 32})
    step.phases = [Phase(range(1), [Plain(step.plan, step.student)], AllSky())]
    assert step(0, make_batch(step, 0)).losses.keys() == {"plain"}
    assert step.student.head.classifier.bias.grad.argmin() == 10


def test_soft_dice_is_its_textbook_form():
    torch.manual_seed(0)
    logits, labels, weights = torch.randn(2, 4, 8, 8), torch.randint(3, (2, 8, 8)), torch.rand(2, 8, 8)
    labels[0, 0] = 255
    counted, misses = weights * (labels != 255), []
    for index in range(3):
        truth, predicted = labels == index, logits.softmax(1)[:, index]
        misses.append(1 - (2 * (truth * predicted * counted).sum() + 1) / (((truth + predicted) * counted).sum() + 1))
    dice = pixel_loss(logits, labels, weights, 1) - pixel_loss(logits, labels, weights, 0)
    assert dice.item() == pytest.approx((counted.mean() * sum(misses) / 3).item(), rel=1e-5)


def test_the_draws_follow_the_recipe():
    step, rng = make_step(META, {"model.encoder": "mit-b0"}), np.random.default_rng(0)
    draws = [draw(rng, step.plan, step.student, np.array([0, 3, 4, 11, 255])) for _ in range(600)]
    assert torch.stack([d.corners for d in draws]).unique().tolist() == list(range(0, 512, 8))
    chosen = torch.cat([d.mix_classes for d in draws])
    assert (chosen.sum(1) == 3).all() and chosen.any(0).nonzero().flatten().tolist() == [0, 3, 4, 11, 255]
    keep = torch.cat([d.keep_blocks for d in draws])
    assert keep.shape[1:] == (16, 16) and keep.float().mean() == pytest.approx(0.3, abs=0.01)
    assert np.mean([d.mix_colour.order[0, 0] >= 0 for d in draws]) == pytest.approx(0.8, abs=0.05)
    assert np.mean([d.mix_colour.sigma[0] > 0 for d in draws]) == pytest.approx(0.5, abs=0.06)
    assert all(d.masked_colour.order[0].equal(d.masked_colour.order[1]) for d in draws)
    assert not all(d.mix_colour.order[0].equal(d.mix_colour.order[1]) for d in draws)
