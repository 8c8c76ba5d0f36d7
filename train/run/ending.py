"""The end of a run: the check of adaptation, the model that is kept, the metrics and the last words."""

import hashlib
from dataclasses import asdict
from typing import Any

from copt_uda.cli import quoted, say
from copt_uda.inference.model_file import save_model

from ..ask import new_round
from ..method.text_teacher import Lesson
from ..records.fingerprints import describe, surveys_in_use
from ..records.verdict import UNKNOWN, Verdict, collapse
from ..scoring.check import gather
from ..scoring.scores import MEASURES
from ..scoring.tables import score_table
from .state import Run, Trained


def finish(run: Run, trained: Trained, lesson: Lesson | None) -> dict[str, Any]:
    plan, history, val = run.plan, trained.history, run.data.val
    verdict = run.processes.on_main(lambda: _verdict(run, trained, lesson))
    scores: dict[str, dict[str, Any]] = {}
    if val:
        scores["adapted" if plan.uses_teacher else "source"] = history.validations[-1]
    if val and trained.source_model:
        of_source = run.score(trained.source_model, val)
        scores["source"] = {"step": plan.steps, **of_source.summary(plan.data.source)}
        if verdict.kept == "source":
            history.confusion = of_source.confusion.tolist()
    text = run.inputs["text"]
    metrics = {
        **scores.get(verdict.kept, {"step": plan.steps, "miou": None, **{key: {} for key in MEASURES}}),
        "kept": verdict.kept,
        "reason": verdict.reason,
        **{f"{which}_miou": scores.get(which, {}).get("miou") for which in ("source", "adapted")},
        "not_learnt": verdict.not_learnt,
        "check": [asdict(evidence) for evidence in verdict.evidence],
        **{role: describe(survey) for role, survey in surveys_in_use(plan, run.data).items()},
        "history": [{"step": one["step"], "miou": one["miou"]} for one in history.validations],
        "text": None if text is None else hashlib.sha256(text.numpy().tobytes()).hexdigest()[:12],
        "text_weight": lesson["weight"] if lesson else 0.0,
        "processes": run.processes.count,
        "seconds": round(history.seconds, 1),
    }
    return run.processes.on_main(lambda: _write(run, trained, verdict, metrics))


def _verdict(run: Run, trained: Trained, lesson: Lesson | None) -> Verdict:
    models = [trained.source_model, trained.model] if trained.source_model else [trained.model]
    text_masks = [mask.numpy() for mask in lesson["masks"]] if lesson else []
    evidence, examples = gather(models, run.loader, text_masks) if run.plan.check_images else ([], [])
    collapsed = None
    if not run.plan.uses_teacher:
        reason = "This run trained on labelled images only."
    elif not trained.source_model:
        reason = "It was not compared with a source model, as self-training ran from the first step."
    elif not evidence:
        reason = "It was not compared with the source model, as check_images is 0."
    else:
        collapsed = collapse(evidence)
        reason = collapsed or f"Adaptation did not collapse, and the check can tell no more. {UNKNOWN}"
    kept_source = collapsed or not run.plan.uses_teacher
    return Verdict("source" if kept_source else "adapted", reason, evidence, examples)


def _write(run: Run, trained: Trained, verdict: Verdict, metrics: dict[str, Any]) -> dict[str, Any]:
    """The metrics come last, as they mark the run as finished."""
    folder = run.folder
    if trained.source_model and verdict.kept == "source":
        save_model(trained.model, folder.candidate("adapted"))
        save_model(trained.source_model, folder.model)
    if trained.source_model or not run.plan.uses_teacher:
        save_model(trained.source_model or trained.model, folder.candidate("source"))
    if trained.monitor:
        trained.monitor.finish(verdict, metrics)
    folder.write_metrics(metrics)

    if trained.source_model and verdict.evidence:
        say(_share_table(verdict))
    if trained.source_model and run.data.val:
        if verdict.kept == "source":
            say(f"Validation of the source model:\n{score_table(metrics)}")
        say(f"Validation: {metrics['source_miou']:.1f} before adaptation, {metrics['adapted_miou']:.1f} after it.")
    if trained.source_model:
        say(f"Kept the {verdict.kept} model. {verdict.reason}")
    elif not run.data.val:
        say(UNKNOWN)
    if verdict.warning:
        say(f"Warning: {verdict.warning}")
    say(f"Finished. See {folder.model}" + (f" and {folder.report}" if run.plan.report else ""))
    if run.data.target and not run.data.val:
        command = quoted("copt-ask", folder.path, "--points", 300, *new_round())
        say(f"To measure it, name the class at 300 points: {command}")
    return folder.read_metrics()


def _share_table(verdict: Verdict) -> str:
    title = "Share of the target"
    width = max(len(title), *(len(one.name) + 2 for one in verdict.evidence))
    lines = [f"{title:<{width}}  before   after"]
    for one in verdict.evidence:
        lines.append(f"{'  ' + one.name:<{width}}{one.share[0]:8.1%}{one.share[1]:8.1%}")
    return "\n".join(lines)
