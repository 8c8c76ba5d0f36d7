"""Before the first step, the text looks at a few images: to see how well it reads the source, and then the target."""

import re
from itertools import compress, islice, product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from copt_uda.classes import class_key
from copt_uda.cli import say
from copt_uda.embeddings import load_embeddings
from copt_uda.errors import UserError, listing
from copt_uda.inference.masks import BACKGROUNDS
from copt_uda.models.layers import resize
from copt_uda.text.dense.scorer import NoImageTower, TextScorer

from ..data.sampling.batch import USED
from ..data.sampling.loader import Loader
from ..data.sampling.parts import Part, labelled_parts, target_parts
from ..method.text_teacher import Lesson
from ..scoring.scores import confusion_matrix

SOURCE_PARTS, TARGET_PARTS = 12, 16
PART_SIZE = (896, 448)
"""Parts are resized to fit this for the text."""
WEIGHT = 2 / 3
READABLE = 0.25
"""The text teaches if its mean recall on the source is at least this far along the way from chance to 100%."""
MOST_FALSE_FINDS = 0.05
"""The text alone teaches a class that no label holds, unless it gives it over this share of the other classes."""
PRIOR_PIXELS = 200
"""Each class counts as if this many more of its pixels had been named like any other's, so that a speck says little."""
DOUBT = 0.01
"""The share of the text's answers that is taken to be random, so that none rules a class out."""
_NUMBERED = re.compile(r"(class|label|category)? ?\d+")


def take_lesson(loader: Loader) -> Lesson | None:
    """None if the text does not teach. One line says how much it counts, and why."""
    plan, names = loader.plan, loader.data.classes.names
    assert plan.embeddings and loader.data.target
    try:
        scorer = TextScorer(load_embeddings(plan.embeddings), names, loader.device, "")
    except NoImageTower as reason:
        say(f"The text does not teach (weight 0), as {reason}.")
        return None
    except UserError as error:
        raise UserError(
            f"{error}\nThe text teaches with CLIP and DINOv2-small. To do without: --set teacher.text=false."
        ) from None

    counts = np.zeros((len(names), len(names)))
    parts = labelled_parts(loader, loader.data.taught[0], SOURCE_PARTS, "Testing the text")
    for part in islice(parts, SOURCE_PARTS):
        counts += confusion_matrix(part.values, _read(scorer, part).argmax(0).byte().numpy(), len(names))[:, :-1]
    seen = counts.any(1)
    shares = counts[seen] / counts[seen].sum(1, keepdims=True)
    recall, chance = shares[:, seen].diagonal().mean(), 1 / len(names)
    tested = f"on source images it finds {recall:.0%} of a class on average, where chance finds {chance:.0%}"
    if not recall - chance >= READABLE * (1 - chance):
        say(f"The text does not teach (weight 0): {tested}.")
        return None

    absent = (loader.class_pixels == 0) & (plan.init is None)
    vague = np.array([key in BACKGROUNDS or bool(_NUMBERED.fullmatch(key)) for key in map(class_key, names)])
    lacking = absent & ~vague & (shares.mean(0) <= MOST_FALSE_FINDS)
    lesson = Lesson(
        weight=WEIGHT, confusion=_shares(counts, lacking), lacking=torch.from_numpy(lacking), crops=[], masks=[]
    )
    for part in target_parts(loader, loader.data.target, TARGET_PARTS, "Labelling by the text"):
        probabilities = _read(scorer, part)
        lesson["masks"].append(probabilities[:, ::2, ::2].argmax(0).byte())
        lesson["crops"] += _crops(part, probabilities, plan.data.crop)
    alone = f" It alone teaches {listing(list(compress(names, lacking)))}." if lacking.any() else ""
    if untaught := list(compress(names, absent & ~lacking)):
        alone += f" It does not teach {listing(untaught)}, which it cannot tell from the other classes."
    say(f"The text teaches with a weight of {WEIGHT:.2f}: {tested}.{alone}")
    return lesson


def _read(scorer: TextScorer, part: Part) -> Tensor:
    return resize(scorer.score(part.image, PART_SIZE)[0][None], part.values.shape)[0].cpu()


def _shares(counts: np.ndarray, lacking: np.ndarray) -> Tensor:
    """Nothing is known of a class that no label holds, so the text is trusted on it."""
    counts = counts + PRIOR_PIXELS * counts.sum(0) / counts.sum()
    shares = np.where(lacking[:, None], np.eye(len(counts)), counts / counts.sum(1, keepdims=True))
    return torch.from_numpy((1 - DOUBT) * shares + DOUBT / len(counts)).float()


def _crops(part: Part, probabilities: Tensor, side: int) -> list[tuple[Tensor, Tensor]]:
    """Crops that cover the part, as the moving average will see only crops."""
    image = torch.tensor(part.image).permute(2, 0, 1)
    probabilities = probabilities * torch.from_numpy(part.values == USED)
    starts = [np.linspace(0, max(n - side, 0), max(round(n / side), 1)).astype(int) for n in part.values.shape]
    crops = []
    for top, left in product(*starts):
        crop, shares = (maps[:, top : top + side, left : left + side] for maps in (image, probabilities))
        padding = 0, side - crop.shape[2], 0, side - crop.shape[1]
        crops.append((F.pad(crop, padding).clone(), F.adaptive_avg_pool2d(F.pad(shares, padding), 32).half()))
    return crops
