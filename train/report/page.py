"""`report.html`: one page with everything inside it."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import jinja2
from PIL import Image
from torch import Tensor

from copt_uda.classes import ClassSet
from copt_uda.cli import printable
from copt_uda.inference.masks import colourise
from copt_uda.io.files import write_text
from copt_uda.io.images import Pixels
from copt_uda.io.yaml_file import as_yaml
from copt_uda.loss import CoPTLoss
from copt_uda.models.network import Network

from ..data.sampling.batch import Batch
from ..method.step import AdaptationStep, Outcome
from ..records.folder import RunFolder
from ..records.history import SHARE, History
from ..records.verdict import Example, Verdict
from . import charts
from .plots import hex_colours

PANEL_SIDE = 320
PANEL_ROWS = 2
EXAMPLES = 3


def write_report(
    folder: RunFolder,
    step: AdaptationStep,
    classes: ClassSet,
    history: History,
    latest: tuple[Batch, Outcome] | None,
    verdict: Verdict | None,
    scores: dict[str, Any] | None,
) -> None:
    """A finished run has a `verdict`, and the `scores` of the model that it kept."""
    plan = step.plan
    adapting = History([row for row in history.rows if plan.adapts_at(int(row["step"]) - 1)])
    validation = scores or (history.validations[-1] if history.validations else None)
    copt = step.parts.get("copt")
    loader = jinja2.PackageLoader("copt_uda.train.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = environment.get_template("page.html").render(
        name=folder.path.resolve().name,
        plan=plan,
        settings=as_yaml(plan.model_dump(mode="json")),
        step=history.rows[-1]["step"],
        last=history.rows[-1],
        validation=validation if validation and validation["miou"] is not None else None,
        verdict=verdict,
        examples=_examples(verdict.examples, classes) if verdict else [],
        classes=list(zip(classes.names, hex_colours(classes), strict=True)),
        share=SHARE,
        curves=charts.curves(history, adapting),
        shares=charts.shares(adapting, classes) if adapting.rows else None,
        confusion=charts.confusion(history.confusion, classes) if history.confusion else None,
        covariances=charts.covariances(copt, classes) if isinstance(copt, CoPTLoss) else None,
        panels=_panels(step.student, classes, *latest) if latest else {},
    )
    write_text(folder.report, printable(page))  # a file name need not be UTF-8


def _examples(examples: Sequence[Example], classes: ClassSet) -> list[tuple[Example, dict[str, bytes]]]:
    """The most changed images first, then a few that are typical."""
    ranked = sorted(examples, key=lambda example: (-len(example.masks), -example.changed))
    rest = ranked[EXAMPLES:]
    shown = []
    for example in ranked[:EXAMPLES] + rest[len(rest) // 6 :: max(len(rest) // EXAMPLES, 1)][:EXAMPLES]:
        pictures = {"image": _jpeg(example.image)}
        for title, mask in example.masks.items():
            pictures[title] = _jpeg(example.image // 3 + colourise(mask, classes) // 3 * 2)
        shown.append((example, pictures))
    return shown


def _jpeg(picture: Pixels, longest_side: int | None = None) -> bytes:
    image, buffer = Image.fromarray(picture), io.BytesIO()
    image.thumbnail((longest_side, longest_side) if longest_side else image.size)
    image.save(buffer, "JPEG", quality=88, subsampling=0)
    return buffer.getvalue()


def _panels(network: Network, classes: ClassSet, batch: Batch, outcome: Outcome) -> dict[str, list[bytes]]:
    def photos(images: Tensor) -> Pixels:
        rgb = images[:PANEL_ROWS] * network.std + network.mean
        return rgb.round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()

    def masks(labels: Tensor) -> Pixels:
        return colourise(labels[:PANEL_ROWS].cpu().numpy(), classes)

    panels = {"source": photos(outcome.views["source"]), "source label": masks(batch.images.labels)}
    for name, images in outcome.views.items():
        panels[name] = photos(images)
        if name == "target" and outcome.pseudo:
            panels["pseudo-label"] = masks(outcome.pseudo.labels)
    return {name: [_jpeg(picture, PANEL_SIDE) for picture in pictures] for name, pictures in panels.items()}
