"""What the loop and the ending share: the run as it was set up, and what training leaves."""

from dataclasses import dataclass
from typing import Any

from copt_uda.classes import ClassSet
from copt_uda.inference.model_file import Model
from copt_uda.inference.segmenter import Segmenter

from ..config.plan import Plan
from ..data.dataset import Data
from ..data.sampling.loader import Loader
from ..data.sampling.survey import Survey
from ..method.processes import Processes
from ..records.folder import RunFolder
from ..records.history import History
from ..scoring.scores import Scores, evaluate
from .monitor import Monitor


@dataclass(frozen=True)
class Run:
    plan: Plan
    data: Data
    classes: ClassSet
    """The data's, in the colours that the model gets."""
    loader: Loader
    folder: RunFolder
    processes: Processes
    inputs: dict[str, Any]
    """What a checkpoint keeps for `changed_inputs`."""

    def score(self, model: Model, val: Survey) -> Scores:
        return evaluate(Segmenter(model), val, self.data.ranges["val"], self.processes)


@dataclass(frozen=True)
class Trained:
    model: Model
    source_model: Model | None
    """From before self-training, if the run had an opening phase."""
    history: History
    monitor: Monitor | None
