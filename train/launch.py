"""A run from start to end: every check, then the loop, then its metrics."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from copt_uda.classes import MAX_CLASSES, ClassSet, spread_colours
from copt_uda.cli import notice, quoted, say
from copt_uda.errors import UserError, listing
from copt_uda.inference.model_file import Model, load_model
from copt_uda.models.windows import is_out_of_memory

from .config.schema import Config
from .config.stored import RunSettings
from .data.dataset import Data
from .data.sampling.loader import Loader
from .data.trained_points import keys_in, refuse_trained_points
from .method.assemble import build_step
from .method.cuda_graph import Graphed
from .method.processes import join_processes
from .method.step import AdaptationStep
from .method.text_teacher import TextTeacher
from .planning.inputs import read_inputs
from .records.checkpoint import read_checkpoint
from .records.fingerprints import changed_inputs, describe_inputs, surveys_in_use
from .records.folder import RunFolder, default_folder
from .run.ending import finish
from .run.interrupts import stop_requests
from .run.lesson import take_lesson
from .run.loop import Loop, uncompiled
from .run.state import Run


def train(config: Config, out: str | Path | None = None, *, resume: bool = False) -> dict[str, Any]:
    """Train into the folder `out`, and return what its `metrics.json` holds."""
    request = Config.of(config.flat())  # it may have been edited
    with join_processes(request.runtime.device) as processes, ExitStack() as claim, _memory_advice():
        folder = processes.on_main(lambda: _claim(request, out, resume, claim))
        checkpoint = read_checkpoint(folder.checkpoint) if resume and folder.checkpoint.exists() else None
        init = load_model(request.init) if request.init and not checkpoint else None
        saved = checkpoint["inputs"] if checkpoint else None
        plan, data, text = processes.on_main(partial(read_inputs, request, processes.device, init, saved))
        settings = RunSettings(request, plan)
        began = RunSettings.load(saved["config"], folder.checkpoint) if saved else None
        settings = began.continued(settings) if began else settings
        inputs = describe_inputs(settings, data, text, processes.count)
        classes = _coloured(data.classes, init, saved)
        inputs |= {"colours": classes.colours, "trained_points": _trained_points(data, init, saved)}
        if checkpoint and began:
            _refuse_changes(began.differences(request) + changed_inputs(checkpoint["inputs"], inputs), folder.path)
            if checkpoint["step"] == plan.steps and folder.metrics.exists():
                processes.on_main(lambda: say(f"{folder.path} has already finished."))
                return folder.read_metrics()
        step = build_step(settings.plan, data.classes, text, processes.device, init=init, resuming=bool(checkpoint))
        if isinstance(step.gradients, Graphed):  # NCCL cannot shut down while a graph holds its operations
            claim.callback(step.gradients.release)
        loader = Loader(settings.plan, data, step.student, processes.rank)
        run = Run(settings.plan, data, classes, loader, folder, processes, inputs)
        loop = Loop(run, step)
        if checkpoint:
            loop.resume(checkpoint)
        del init, checkpoint
        processes.on_main(lambda: _begin(run, step, loop.done))
        lesson = None
        if isinstance(text_teacher := step.parts.get("text_teacher"), TextTeacher):
            lesson = text_teacher.lesson if saved else processes.on_main(partial(take_lesson, loader))
            text_teacher.set_extra_state(lesson)
        processes.on_main(lambda: folder.write_settings(settings))
        trained = loop.train()
        with stop_requests(), uncompiled(plan):  # until the check ends, the model file may hold one that it will reject
            return finish(run, trained, lesson)


def _claim(request: Config, out: str | Path | None, resume: bool, claim: ExitStack) -> RunFolder:
    folder = RunFolder(Path(out) if out else default_folder(request, resume))
    claim.enter_context(folder.claimed())
    folder.check_usable(resume)
    if resume and not folder.checkpoint.exists():
        notice(f"{folder.path} has no checkpoint to resume from, so this run starts at step 0.")
    return folder


def _coloured(classes: ClassSet, init: Model | None, saved: dict[str, Any] | None) -> ClassSet:
    """Classes to which the data gives no colours keep those of the model that the run started from."""
    if classes.colours != spread_colours(len(classes)):
        return classes
    if saved or not init:
        return replace(classes, colours=(saved or {}).get("colours", classes.colours))
    spare = (colour for colour in spread_colours(2 * MAX_CLASSES) if colour not in init.classes.colours)
    old = init.classes.indices(classes.names)
    return replace(classes, colours=tuple(next(spare) if i is None else init.classes.colours[i] for i in old))


def _trained_points(data: Data, init: Model | None, saved: dict[str, Any] | None) -> torch.Tensor:
    """This run's, and those of the model that it started from."""
    keys = keys_in(data.taught) | (init.trained_points if init else set())
    if saved and "trained_points" in saved:
        keys.update(saved["trained_points"].tolist())
    if data.val:
        refuse_trained_points(keys, data.val)
    return torch.tensor(sorted(keys), dtype=torch.int64)


def _refuse_changes(changes: list[str], folder: Path) -> None:
    if changes:
        raise UserError(
            "\n  ".join([f"{folder} cannot be resumed, as these differences would change its result:", *changes])
            + f"\nUndo them, resume with the run's own settings by giving only --resume --out {quoted(folder)}, "
            f"or start a new run from its weights with --init {quoted(folder)}."
        )


def _begin(run: Run, step: AdaptationStep, done: int) -> None:
    plan, processes, sampler = run.plan, run.processes, run.loader.sampler
    if left_out := sampler.left_out:
        notice(f"Rare class sampling leaves out {listing(left_out, 20)}: no source image has enough of them.")
    if (starved := sampler.starved()) > (count := sampler.image_count) / 10:
        notice(
            f"{starved:,} of the {count:,} source images will hardly ever be drawn, as they hold no rare class. "
            "--set rare_classes.share=0.5 draws them all."
        )
    if not any(parameter.requires_grad for parameter in step.student.encoder.parameters()):
        notice("The whole encoder is frozen, so the CoPT loss and the feature distance train nothing.")
    counts = []
    for role, survey in surveys_in_use(plan, run.data).items():
        counts.append(
            f"{len({one.image for one in survey.split.samples}):,} {'labelled target' if role == 'labelled' else role}"
        )
    device = f"{processes.count} × {processes.device.type}" if processes.count > 1 else processes.device
    say(
        f"Training {plan.model.encoder}{' with HRDA' if plan.model.hrda else ''} by {plan.method} on {device} "
        f"({plan.runtime.precision}), from step {done} to {plan.steps}, into {run.folder.path}\n"
        f"Images: {', '.join(counts)}. Classes: {len(run.data.classes)}."
    )


@contextmanager
def _memory_advice() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            "Out of memory. --set runtime.activation_checkpointing=true saves much of it with the same result, and "
            "may be added to --resume; it needs runtime.cuda_graph=false. A smaller data.crop, batch_size or "
            "model.encoder, or a -512 preset, saves more."
        ) from None
