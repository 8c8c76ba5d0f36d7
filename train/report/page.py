"""`report.html`: one page with everything inside it."""

import base64
import io
from importlib.resources import files

import jinja2
from PIL import Image
from torch import Tensor

from copt_uda.classes import ClassSet
from copt_uda.inference.masks import colourise
from copt_uda.io.files import write_text
from copt_uda.io.images import Pixels
from copt_uda.io.yaml_file import as_yaml
from copt_uda.models.network import Network

from ..data.batch import Batch
from ..method.step import AdaptationStep, Outcome
from ..records.folder import RunFolder
from ..records.history import SHARE, History
from . import charts
from .plots import hex_colours

PANEL_SIDE = 320
PANEL_ROWS = 2


def write_report(
    folder: RunFolder,
    step: AdaptationStep,
    classes: ClassSet,
    history: History,
    latest: tuple[Batch, Outcome] | None,
) -> None:
    plan = step.plan
    source = files("copt_uda.train.report").joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = environment.from_string(source).render(
        name=folder.path.resolve().name,
        plan=plan,
        settings=as_yaml(plan.model_dump(mode="json")),
        step=history.rows[-1]["step"],
        last=history.rows[-1],
        validation=history.validations[-1] if history.validations else None,
        classes=list(zip(classes.names, hex_colours(classes), strict=True)),
        share=SHARE,
        vanished=history.vanished_classes(plan.optimizer.warmup),
        curves=charts.curves(history),
        shares=charts.shares(history, classes) if step.teacher else None,
        confusion=charts.confusion(history.confusion, classes) if history.confusion else None,
        covariances=charts.covariances(step.copt, classes) if step.copt else None,
        panels=_panels(step.student, classes, *latest) if latest else {},
    )
    write_text(folder.report, page)


def _panels(network: Network, classes: ClassSet, batch: Batch, outcome: Outcome) -> dict[str, list[bytes]]:
    def photos(images: Tensor) -> Pixels:
        rgb = images[:PANEL_ROWS] * network.std + network.mean
        return rgb.round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()

    def masks(rows: Tensor) -> Pixels:
        return colourise(rows[:PANEL_ROWS].cpu().numpy(), classes)

    panels = {}
    for name, images in outcome.views.items():
        panels[name] = photos(images)
        if name == "source":
            panels["source label"] = masks(batch.images.labels)
        elif name == "target" and outcome.pseudo:
            panels["pseudo-label"] = masks(outcome.pseudo.labels)
    return {name: [_thumbnail(picture) for picture in pictures] for name, pictures in panels.items()}


def _thumbnail(picture: Pixels) -> bytes:
    image, buffer = Image.fromarray(picture), io.BytesIO()
    image.thumbnail((PANEL_SIDE, PANEL_SIDE))
    image.save(buffer, "PNG")
    return buffer.getvalue()
