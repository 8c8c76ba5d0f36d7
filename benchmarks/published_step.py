"""The baseline of `step.py`: one HRDA step on the published schedule, with stock layers.

Float32, eager, channels-first, explicit attention matrices, separate encoder calls for context and detail,
a backward pass for each loss, per-tensor EMA and AdamW, the dense blur, and the published reads from the
device. It takes the product's weights, batches and draws, so a test can check that both compute one thing.
"""

import math
from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from copt_uda.classes import IGNORE
from copt_uda.models.layers import resize
from copt_uda.models.windows import window_starts
from copt_uda.train.data.sampling.batch import NO_JITTER, USED, Batch, ColourDraws
from copt_uda.train.method import augment
from copt_uda.train.method.optimizer import rate_factor
from copt_uda.train.method.step import AdaptationStep
from copt_uda.train.method.teachers import teacher_share


def as_map(tokens: Tensor, size: torch.Size) -> Tensor:
    return tokens.transpose(1, 2).contiguous().unflatten(2, size)


def as_tokens(maps: Tensor) -> Tensor:
    return maps.flatten(2).transpose(1, 2)


def drop_path(branch: Tensor, block: Any) -> Tensor:
    if not (block.training and block.add.drops):
        return branch
    return branch / block.add.keep * (torch.rand(len(branch), 1, 1, device=branch.device) + block.add.keep).floor()


def attention(attn: Any, tokens: Tensor, size: torch.Size) -> Tensor:
    reduced = attn.norm(as_tokens(attn.sr(as_map(tokens, size)))) if attn.reduction > 1 else tokens
    q, k, v = (
        x.unflatten(2, (attn.heads, -1)).transpose(1, 2) for x in (attn.q(tokens), *attn.kv(reduced).chunk(2, 2))
    )
    matrix = (q @ k.transpose(2, 3) * q.shape[3] ** -0.5).softmax(3)
    return attn.proj((matrix @ v).transpose(1, 2).flatten(2))


def encode(encoder: Any, maps: Tensor) -> list[Tensor]:
    features = []
    for stage in encoder.stages:
        maps = stage.embed(maps)
        size, tokens = maps.shape[2:], stage.embed_norm(as_tokens(maps))
        for block in stage.blocks:
            tokens = tokens + drop_path(attention(block.attn, block.norm1(tokens), size), block)
            hidden = as_tokens(block.mlp.dwconv(as_map(block.mlp.fc1(block.norm2(tokens)), size)))
            tokens = tokens + drop_path(block.mlp.fc2(F.gelu(hidden)), block)
        maps = as_map(stage.norm(tokens), size)
        features.append(maps)
    return features


def conv_norm_relu(layer: Any, maps: Tensor) -> Tensor:
    return F.relu_(layer.bn(nn.Conv2d.forward(layer.conv, maps)))


def stack_levels(head: Any, features: list[Tensor]) -> Tensor:
    levels = [
        as_map(linear(as_tokens(maps)), maps.shape[2:]) for linear, maps in zip(head.embed, features, strict=True)
    ]
    return torch.cat([levels[0], *(resize(level, levels[0].shape[2:]) for level in levels[1:])], 1)


def decode(head: Any, features: list[Tensor]) -> Tensor:
    stacked = stack_levels(head, features)
    branches = [conv_norm_relu(b.pointwise, conv_norm_relu(b.depthwise, stacked)) for b in head.dilated]
    fused = torch.cat([conv_norm_relu(head.plain, stacked), *branches], 1)
    return head.classifier(conv_norm_relu(head.bottleneck, fused))


def context_pass(network: Any, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    features, head = encode(network.encoder, network.context(images)), network.attention
    trust = head.classifier(conv_norm_relu(head.plain, stack_levels(head, features))).sigmoid()
    return features[-1], decode(network.head, features), trust


def fuse(context: Tensor, detail: Tensor, trust: Tensor) -> Tensor:
    return resize((1 - trust) * context, detail.shape[2:]) + resize(trust, detail.shape[2:]) * detail


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    losses = F.cross_entropy(resize(logits, labels.shape[1:]), labels, ignore_index=IGNORE, reduction="none")
    return (losses * weights).mean()


def dense_blur(images: Tensor, sigmas: list[float]) -> Tensor:
    reach = (math.ceil(0.1 * images.shape[2]) - 1) // 2
    blurred = []
    for image, sigma in zip(images, sigmas, strict=True):
        taps = (-0.5 * (torch.arange(-reach, reach + 1, device=images.device) / sigma) ** 2).softmax(0)
        kernel = torch.outer(taps, taps).expand(3, 1, -1, -1)
        blurred.append(F.conv2d(F.pad(image[None], (reach,) * 4, mode="reflect"), kernel, groups=3))
    return torch.cat(blurred)


class PublishedStep:
    def __init__(self, product: AdaptationStep):
        """Start from copies of the networks of `product`, which must be HRDA with MiT and every term on."""
        labelled: Any = product.phases[0].passes[0]
        parts: list[Any] = [product.student, product.parts["teacher"], product.parts["reference"]]
        self.student, self.teacher, self.reference = (
            deepcopy(p).float().to(memory_format=torch.contiguous_format) for p in parts
        )
        self.plan, self.classes = product.plan, labelled.reference.class_indices
        self.text, self.bank = labelled.copt.text, labelled.copt.bank.clone()
        group_of = {p: group for group in product.optimizer.param_groups for p in group["params"]}
        groups = [
            {
                "params": [own],
                "base_lr": group_of[other]["base_lr"],
                "weight_decay": group_of[other]["weight_decay"],
            }
            for own, other in zip(self.student.parameters(), product.student.parameters(), strict=True)
        ]
        self.optimizer = torch.optim.AdamW(groups, foreach=False, fused=False)

    def __call__(self, step: int, batch: Batch) -> dict[str, float]:
        config, (images, draws) = self.plan, batch
        for group in self.optimizer.param_groups:
            group["lr"] = group["base_lr"] * rate_factor(step, config.steps, config.optimizer)
        self.optimizer.zero_grad()
        share = teacher_share(step, config.teacher.decay)
        for own, other in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
            own.data[:] = share * own.data + (1 - share) * other.data

        source, target = (self.student.normalise(x).contiguous() for x in (images.source, images.target))
        labels, corners, log = images.labels.long(), draws.corners.tolist(), {}

        def backward(name: str, loss: Tensor, retain: bool = False) -> None:
            loss.backward(retain_graph=retain)
            log[name] = loss.item()

        features, loss = self.segment(source, labels, torch.ones_like(source[:, 0]), corners[0])
        backward("source", loss, retain=True)
        backward("feature_distance", self.feature_distance(source, features, labels), retain=True)
        backward("copt", self.copt(features, labels))
        del features, loss

        confidence, pseudo = self.predict(target).softmax(1).max(1)
        quality = (confidence >= config.teacher.threshold).sum().item() / confidence.numel()
        weights = quality * (images.target_pixels == USED)
        labels.unique().tolist()  # the draw of the classes needs this read
        pasted = augment.class_mask(labels, draws.mix_classes)
        mixed = self.recolour(torch.where(pasted[:, None], source, target), draws.mix_colour)
        backward(
            "mix",
            self.segment(mixed, torch.where(pasted, labels, pseudo), torch.where(pasted, 1, weights), corners[1])[1],
        )
        masked = augment.hide_blocks(self.recolour(target, draws.masked_colour), draws.keep_blocks)
        backward("masked", self.segment(masked, pseudo, weights, corners[2])[1])
        self.optimizer.step()
        return log

    def segment(self, images: Tensor, labels: Tensor, weights: Tensor, corner: list[int]) -> tuple[Tensor, Tensor]:
        def box(stride: int) -> tuple[Any, ...]:
            return ..., *(slice(start // stride, (start + self.student.detail_size) // stride) for start in corner)

        features, context, trust = context_pass(self.student, images)
        crop = decode(self.student.head, encode(self.student.encoder, images[box(1)]))
        inside, detail = (
            torch.zeros_like(trust),
            crop.new_zeros(*crop.shape[:2], *(s // 4 for s in images.shape[2:])),
        )
        inside[box(8)], detail[box(4)] = 1, crop
        whole = cross_entropy(fuse(context, detail, trust * inside), labels, weights)
        return features, 0.9 * whole + 0.1 * cross_entropy(crop, labels[box(1)], weights[box(1)])

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        _, context, trust = context_pass(self.teacher, images)
        side, starts = self.teacher.detail_size, window_starts(images.shape[2], self.teacher.detail_size)
        corners = [(y, x) for y in starts for x in starts]
        crops = torch.cat([images[:, :, y : y + side, x : x + side] for y, x in corners])
        total = resize(context, [2 * s for s in context.shape[2:]]).zero_()
        cover = torch.zeros_like(total[:, :1])
        for (y, x), logits in zip(
            corners,
            decode(self.teacher.head, encode(self.teacher.encoder, crops)).split(len(images)),
            strict=True,
        ):
            window = ..., slice(y // 4, (y + side) // 4), slice(x // 4, (x + side) // 4)
            total[window] += logits
            cover[window] += 1
        return resize(fuse(context, total / cover, trust), images.shape[2:])

    def feature_distance(self, images: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad():
            pretrained = encode(self.reference, self.student.context(images))[-1]
        one_hot = F.one_hot(labels.clamp_max(len(self.text)), len(self.text) + 1).permute(0, 3, 1, 2).float()
        share, majority = F.avg_pool2d(one_hot, labels.shape[2] // features.shape[3]).max(1)
        kept = torch.isin(majority, self.classes) & (share >= self.plan.feature_distance.min_share)
        distances = (features - pretrained).norm(dim=1)[kept]
        return self.plan.feature_distance.weight * distances.sum() / max(len(distances), 1)

    def copt(self, features: Tensor, labels: Tensor) -> Tensor:
        cells = features.shape[2]
        positions = torch.arange(cells, device=labels.device) * (labels.shape[1] - 1) // max(cells - 1, 1)
        sampled = labels[:, positions][:, :, positions]
        present = [row for row in sampled.unique().tolist() if row != IGNORE]
        means = torch.stack([features.permute(0, 2, 3, 1)[sampled == row].mean(0) for row in present])
        pixels = self.plan.copt.decay * self.bank[present] + (1 - self.plan.copt.decay) * means
        self.bank[present] = pixels.detach()
        return 1 - F.cosine_similarity(pixels.cov().flatten(), self.text[present].cov().flatten(), dim=0)

    def recolour(self, images: Tensor, draws: ColourDraws) -> Tensor:
        if draws.order[0, 0] != NO_JITTER:
            images = augment.jitter(images, draws, self.student.mean, self.student.std)
        return dense_blur(images, draws.sigma.tolist()) if draws.sigma[0] else images
