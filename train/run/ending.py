"""The end of a run: the check of adaptation, the model that is kept, the metrics and the last words."""

import hashlib
from dataclasses import asdict, replace
from typing import Any

from copt_uda.cli import say
from copt_uda.inference.model_file import Model, save_model
from copt_uda.inference.segmenter import Segmenter

from ..data.sampling.survey import Survey
from ..records.fingerprints import describe
from ..records.verdict import Verdict, judge, not_learnt
from ..scoring.check import gather
from ..scoring.scores import MEASURES, evaluate
from ..scoring.tables import score_table
from .loop import Loop


def finish(loop: Loop, surveys: dict[str, Survey]) -> dict[str, Any]:
    plan, folder, history, processes = loop.plan, loop.folder, loop.history, loop.processes
    loop.step.student.eval()
    models = [loop.source_model(), loop.model] if loop.before else [loop.model]
    verdict = processes.on_main(lambda: _verdict(loop, models))
    scores: dict[str, dict[str, Any]] = {}
    if loop.data.val:
        scores["adapted" if plan.uses_teacher else "source"] = history.validations[-1]
        if loop.before:
            found = evaluate(Segmenter(models[0]), loop.data.val, loop.data.ranges["val"], processes)
            scores["source"] = {"step": loop.done, **found.summary(plan.data.source)}
            history.confusion = found.confusion.tolist() if verdict.kept == "source" else history.confusion
    text = loop.inputs["text"]
    metrics = {
        **scores.get(verdict.kept, {"step": loop.done, "miou": None, **{key: {} for key in MEASURES}}),
        "kept": verdict.kept,
        "reason": verdict.reason,
        **{f"{which}_miou": scores[which]["miou"] if which in scores else None for which in ("source", "adapted")},
        "not_learnt": verdict.not_learnt,
        "check": [asdict(evidence) for evidence in verdict.evidence],
        **{role: describe(found) for role, found in surveys.items()},
        "history": [{key: validation[key] for key in ("step", "miou")} for validation in history.validations],
        "text": None if text is None else hashlib.sha256(text.numpy().tobytes()).hexdigest()[:12],
        "processes": processes.count,
        "seconds": round(history.seconds, 1),
    }

    def write() -> dict[str, Any]:
        if loop.before or not plan.uses_teacher:
            save_model(models[0], folder.candidate("source"))
        if loop.before and verdict.kept == "source":
            save_model(loop.model, folder.candidate("adapted"))
            save_model(models[0], folder.model)
        if loop.monitor:
            loop.monitor.report(verdict, metrics)
        folder.write_metrics(metrics)
        _last_words(loop, verdict, metrics)
        return folder.read_metrics()

    return processes.on_main(write)


def _verdict(loop: Loop, models: list[Model]) -> Verdict:
    plan = loop.plan
    with loop.uncompiled():
        evidence, examples = gather(models, loop.loader) if plan.check_images else ([], [])
    if evidence and loop.before:
        return judge(evidence, examples)
    if plan.uses_teacher:
        why = "check_images is 0" if loop.before else "self-training ran from the first step"
        verdict = Verdict("adapted", f"It was not compared with a source model, as {why}.")
    else:
        verdict = Verdict("source", "This method trains on labelled images only.")
    return replace(verdict, not_learnt=not_learnt(evidence, adapted=True), evidence=evidence, examples=examples)


def _last_words(loop: Loop, verdict: Verdict, metrics: dict[str, Any]) -> None:
    if loop.before and loop.data.val:
        if verdict.kept == "source":
            say(f"Validation of the source model:\n{score_table(metrics)}")
        say(f"Validation: {metrics['source_miou']:.1f} before adaptation, {metrics['adapted_miou']:.1f} after it.")
    if loop.before:
        say(f"Kept the {verdict.kept} model. {verdict.reason}")
    if verdict.warning:
        say(f"Warning: {verdict.warning}")
    say(f"Finished. See {loop.folder.model}" + (f" and {loop.folder.report}" if loop.plan.report else ""))
