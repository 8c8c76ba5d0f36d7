"""A run from start to end: every check, then the loop, then its metrics."""

import hashlib
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from copt_uda.cli import notice
from copt_uda.domains import canonical_domain
from copt_uda.embeddings import load_embeddings
from copt_uda.errors import UserError, listing
from copt_uda.model_file import Model, load_model

from .assemble import build_step
from .checkpoint import describe_inputs, read_checkpoint, refuse_changes
from .config import Config
from .data.catalogue import Catalogue
from .data.dataset import Data, load_data, remarks
from .loop import Loop
from .processes import Processes, join_processes
from .rules import resolve
from .run_folder import RunFolder, default_folder
from .settings import make_config


def train(config: Config, out: str | Path | None = None, *, resume: bool = False) -> dict[str, Any]:
    """Train into the folder `out`, and return what its `metrics.json` holds."""
    with join_processes(config.runtime.device) as processes, ExitStack() as claim, _memory_advice():
        folder = processes.on_main(lambda: _claim(config, out, resume, claim))
        checkpoint = read_checkpoint(folder.checkpoint) if resume and folder.checkpoint.exists() else None
        earlier = Config.parse(checkpoint["inputs"]["config"], "The checkpoint's settings") if checkpoint else None
        init = load_model(config.init) if config.init and not checkpoint else None
        requested = _with_architecture(config, init, earlier, processes)
        config, data, text = processes.on_main(lambda: _read_inputs(requested, processes.device, earlier))

        inputs = describe_inputs(config, data, text, processes.count)
        if checkpoint:
            refuse_changes(checkpoint["inputs"], inputs, folder.path)
            if checkpoint["step"] == config.steps and folder.metrics.exists():
                processes.on_main(lambda: print(f"{folder.path} has already finished."))
                return folder.read_metrics()
        step = build_step(config, data.classes, text, processes.device, init=init, resuming=bool(checkpoint))
        loop = Loop(step, data, folder, processes, inputs)
        if checkpoint:
            loop.resume(checkpoint)
        del init, checkpoint
        processes.on_main(lambda: _begin(loop, resume))
        loop.run()
        return processes.on_main(lambda: _finish(loop))


def _claim(config: Config, out: str | Path | None, resume: bool, claim: ExitStack) -> RunFolder:
    folder = RunFolder(Path(out) if out else default_folder(config, resume))
    claim.enter_context(folder.claimed())
    if folder.holds_run() and not resume:
        raise UserError(f"{folder.path} already holds a run. Continue it with --resume, or choose another --out.")
    if folder.holds_run() and not folder.checkpoint.exists():
        if folder.metrics.exists() or not folder.config.exists():
            raise UserError(f"{folder.path} holds results but no last.pt to resume from. Choose another --out.")
        make_config(file=folder.config)  # it must be ours to be replaced
    return folder


def _with_architecture(config: Config, init: Model | None, earlier: Config | None, processes: Processes) -> Config:
    """A run that starts from a model has that model's architecture."""
    keys = {"encoder", "head_width", "input_scale"}
    if init:
        values = init.architecture.model_dump(include=keys) | {"hrda": init.architecture.detail_size is not None}
    elif config.init and earlier:
        values = earlier.model.model_dump(include=keys | {"hrda"})
    else:
        return config
    changed = [f"model.{key}={value}" for key, value in values.items() if getattr(config.model, key) != value]
    if changed and processes.is_main:
        notice(f"The architecture is that of {config.init}: {', '.join(changed)}.")
    return config.model_copy(update={"model": config.model.model_copy(update=values)})


def _read_inputs(requested: Config, device: torch.device, earlier: Config | None) -> tuple[Config, Data, Tensor | None]:
    catalogue = Catalogue(requested.data)
    if requested.uses_copt and not requested.embeddings:
        raise UserError(
            "The copt method needs --embeddings FILE. Make one with copt-prompts generate and "
            f"copt-embed --classes {shlex.quote(catalogue.classes_argument)}, or train without text: --method mic."
        )
    artifact = load_embeddings(requested.embeddings) if requested.uses_copt and requested.embeddings else None
    data = load_data(catalogue, requested.uses_teacher)
    text = artifact.rows_for(data.classes.names, catalogue.classes_argument) if artifact else None
    config = resolve(requested, data, device, earlier)

    for role, found in (("source", data.source), ("target", data.target), ("val", data.val)):
        for remark in remarks(role, found) if found else ():
            notice(remark)
    expected = config.data.domains
    if artifact and expected and set(map(canonical_domain, expected)) != set(map(canonical_domain, artifact.domains)):
        notice(
            f"The embeddings describe {listing(artifact.domains) or 'no domain'}, but this preset's domains are "
            f"{listing(expected)}. Run copt-prompts generate --domains {shlex.join(expected)}, then copt-embed."
        )
    return config, data, text


def _begin(loop: Loop, resume: bool) -> None:
    config, processes = loop.config, loop.processes
    if left_out := loop.loader.sampler.left_out:
        notice(f"Rare class sampling leaves out {listing(left_out, 20)}: no source image has enough of them.")
    if resume and not loop.done:
        notice(f"{loop.folder.path} has no checkpoint yet, so the run starts at step 0.")
    loop.folder.write_config(config)
    counts = [f"{split['images']:,} {role}" for role, split in _splits(loop).items()]
    device = f"{processes.count} × {processes.device.type}" if processes.count > 1 else processes.device
    print(
        f"Training {config.model.encoder}{' with HRDA' if config.model.hrda else ''} by {config.method} on {device} "
        f"({config.runtime.precision}), steps {loop.done + 1} to {config.steps}, into {loop.folder.path}\n"
        f"Images: {', '.join(counts)}. Classes: {len(loop.data.classes)}.",
        flush=True,
    )


def _splits(loop: Loop) -> dict[str, dict[str, Any]]:
    data = loop.data
    surveys = {
        "source": data.source,
        "target": data.target if loop.config.uses_teacher else None,
        "val": data.val,
    }
    return {role: found.split.description() for role, found in surveys.items() if found}


def _finish(loop: Loop) -> dict[str, Any]:
    history, text = loop.history, loop.inputs["text"]
    final = history.validations[-1] if loop.data.val else {"step": loop.done, "miou": None, "iou": {}}
    loop.folder.write_metrics(
        {
            **final,
            **_splits(loop),
            "history": [{key: validation[key] for key in ("step", "miou")} for validation in history.validations],
            "text": None if text is None else hashlib.sha256(text.numpy().tobytes()).hexdigest()[:12],
            "processes": loop.processes.count,
            "seconds": round(history.seconds, 1),
        }
    )
    report = f" and {loop.folder.report}" if loop.config.report else ""
    print(f"Finished. See {loop.folder.model}{report}")
    return loop.folder.read_metrics()


@contextmanager
def _memory_advice() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "can't allocate memory" not in str(error):
            raise
        raise UserError(
            "Out of memory. --set runtime.activation_checkpointing=true saves much of it with the same result, and "
            "may be added to --resume. A smaller data.crop, batch_size or model.encoder, or a -512 preset, saves more."
        ) from None
