"""Scoring a stored model: which data it gets, and the geometry for one that does not hold its own."""

from typing import Literal

from copt_uda.cli import notice
from copt_uda.devices import pick_device
from copt_uda.errors import UserError
from copt_uda.inference.model_file import Model, load_model
from copt_uda.inference.segmenter import Segmenter, enough_memory
from copt_uda.models.encoder import Encoder
from copt_uda.models.pretrained import load_pretrained
from copt_uda.models.published import network_state
from copt_uda.models.state import below, load_exactly, read_file, tensors_in

from ..config.plan import detail_size
from ..config.schema import Config, flatten
from ..data.dataset import refuse_problems, remarks, survey_role
from ..data.listing.catalogue import Catalogue
from ..data.sampling.survey import Survey
from ..method.processes import Processes
from .request import Request

_GEOMETRY = {"data.framing", "data.size", "data.scale", "data.crop", "data.sliding", "data.overlap"}


class Evaluation:
    def __init__(self, request: Request, device: str):
        self.location, settings = request.model, flatten(request.settings)
        model = load_model(self.location)
        if not (model.published or request.names_data):
            raise UserError(f"{self.location} is not in a run folder. Name the data with --preset or --data.")
        self.config = request.config(published=model.published, hrda=bool(model.architecture.detail_size))
        given = _GEOMETRY & settings.keys()
        if model.published:  # it has the preset's geometry, but a scale takes the place of the size
            given |= _GEOMETRY - {"data.size"} if given & {"data.framing", "data.scale"} else _GEOMETRY
        self.catalogue = Catalogue(self.config.data)
        stated = self.catalogue.file and self.catalogue.file.framing
        if stated == "tiles" and not settings.keys() & {"data.framing", "data.size", "data.scale"}:
            self.config.data.framing = "tiles"  # a model of scenes would shrink a mosaic to one frame
            given = (given | {"data.framing"}) - {"data.size", "data.scale"}
        _take_geometry(model, self.config, given)
        if "runtime.prediction_precision" in settings:
            model.preprocessing.bfloat16 = self.config.runtime.prediction_precision != "float32"
        self.range = self.config.data.target_range or self.catalogue.range
        self.processes = Processes(pick_device(device))
        with enough_memory():
            model.network.to(self.processes.device)
        self.segmenter = Segmenter(model)

    def validation_set(self) -> Survey:
        if survey := self.surveyed("val"):
            return survey
        raise UserError(
            "The data has no validation set. Add a `val` entry with images and labels to its file. "
            "Without labels, copt-ask draws points for you to name."
        )

    def surveyed(self, role: Literal["val", "target"]) -> Survey | None:
        survey = survey_role(self.catalogue, role)
        if survey is None:
            return None
        refuse_problems([survey])
        for remark in remarks(role, survey):
            notice(remark)
        stated = [one.range for one in getattr(self.catalogue.file, role)] if self.catalogue.file else []
        for image_set in survey.split.sets:  # prediction measures no range, so neither does scoring
            image_set.range = image_set.range if image_set.range in stated else None
        return survey

    def pretrained_encoder(self) -> Encoder:
        """The encoder before training: a whole published checkpoint holds it, and otherwise it is fetched."""
        model = self.segmenter.model
        encoder = model.architecture.build_encoder()
        checkpoint = tensors_in(read_file(self.location, "a model")) if model.published else {}
        if state := below(network_state(checkpoint, "imnet_model."), "encoder."):
            load_exactly(encoder, state, self.location, "the ImageNet encoder")
        else:
            load_pretrained(encoder, model.architecture.encoder, self.config.model.weights)
        return encoder.eval().to(self.processes.device)


def _take_geometry(model: Model, config: Config, given: set[str]) -> None:
    """Only the `given` settings change. The rest stay the model's own."""
    own, data = model.preprocessing, config.data
    rule = own.rescaled(**{key: getattr(data, key) for key in ("size", "framing", "scale") if f"data.{key}" in given})
    sliding = data.sliding if "data.sliding" in given else own.window is not None
    crop = data.crop if "data.crop" in given else own.window or 2 * (model.network.detail_size or 0) or data.crop
    model.preprocessing = rule.model_copy(update={"window": crop if sliding or not rule.fits_images else None})
    if "data.overlap" in given:
        model.preprocessing.overlap = data.overlap
    if model.network.detail_size and "data.crop" in given:
        model.network.detail_size = detail_size(crop)
