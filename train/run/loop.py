"""The training loop."""

import time
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, NoReturn

import psutil
import torch
from torch import Tensor

from copt_uda.cli import quoted
from copt_uda.errors import UserError
from copt_uda.inference.model_file import Model, save_model
from copt_uda.models.network import Network

from ..config.plan import Plan, architecture_of
from ..data.sampling.loader import seed_dropout
from ..data.sampling.survey import Survey
from ..method.step import AdaptationStep
from ..records.checkpoint import restore, save_checkpoint
from ..records.history import History, Meter
from .interrupts import stop_requests
from .monitor import Monitor
from .state import Run, Trained


def uncompiled(plan: Plan) -> AbstractContextManager[object]:
    """For whole images, as compiled blocks would compile again for each size."""
    return torch.compiler.set_stance("force_eager") if plan.runtime.compile else nullcontext()


class Loop:
    def __init__(self, run: Run, step: AdaptationStep):
        self.run, self.step = run, step
        self.plan, self.folder, self.processes = run.plan, run.folder, run.processes
        self.model = self._described(step.student)
        self.history, self.meter = History(), Meter(step, run.classes.names, run.processes)
        self.monitor: Monitor | None = None
        self.source_tensors: dict[str, Tensor] = {}
        """The tensors that training changes, as they were when self-training started."""
        self.done = self.saved = 0
        self.busy = self.waited = 0.0
        self.timed_from = 0

    def resume(self, checkpoint: dict[str, Any]) -> None:
        restore(self.step, checkpoint)
        self.done = self.saved = self.timed_from = checkpoint["step"]
        self.history = History(**checkpoint["history"])
        self.source_tensors = checkpoint.get("source", {})
        self.meter.load_state_dict(checkpoint["meter"])
        # The run may have died between writing the checkpoint and the model.
        self.processes.on_main(lambda: save_model(self.model, self.folder.model))

    def train(self) -> Trained:
        plan = self.plan
        if self.processes.is_main:
            self.monitor = Monitor(self.folder, self.step, self.run.classes, self.history, self.done)
        batches = self.run.loader.batches(self.done, plan.runtime.workers)
        with stop_requests() as signals, self.monitor or nullcontext(), closing(batches):
            self._validate_if_due()
            while self.done < plan.steps:
                started = time.perf_counter()
                problem = f"Stopped by {signals[0]}." if signals else None
                try:
                    batch = next(batches)
                except UserError as error:
                    problem = f"{error}\nTo resume, it has to be replaced: a run keeps its list of files."
                if problem := self.processes.first_of(problem):
                    self._stop(problem)
                self.waited += time.perf_counter() - started

                seed_dropout(plan.seed, self.processes.rank, self.done)
                outcome = self.step(self.done, batch)
                self.meter.add(batch, outcome)
                self.done += 1
                if self.done == plan.opening_steps:
                    self._keep_source_model()
                if self.monitor:
                    self.monitor.stepped(batch, outcome)
                if self._due(plan.log_every):
                    self._check_finite(self.step.finite)  # waits for the device, so the time below is true
                self.busy += time.perf_counter() - started

                if self._due(plan.log_every):
                    self._log()
                if self._due(plan.checkpoint_every) or self._due_for_validation():
                    self._save()
                self._validate_if_due()
        self.step.student.eval()
        return Trained(self.model, self._source_model() if self.source_tensors else None, self.history, self.monitor)

    def _described(self, network: Network) -> Model:
        plan, classes, bands = self.plan, self.run.classes, self.run.data.bands
        scaling = self.run.data.typical.scaling(plan.data)
        preprocessing = plan.preprocessing.model_copy(update=dict(scaling)).with_ranges(self.run.data.model_ranges)
        preprocessing.bands = tuple(bands) if bands else None
        unseen = [name for name, pixels in zip(classes.names, self.run.loader.class_pixels, strict=True) if not pixels]
        model = Model(network, architecture_of(plan), classes, preprocessing, unseen=() if plan.init else tuple(unseen))
        model.trained_points = frozenset(self.run.inputs["trained_points"].tolist())
        return model

    def _source_model(self) -> Model:
        """The model from before any unlabelled image was trained on."""
        network = architecture_of(self.plan).build(len(self.run.classes)).to(self.processes.device)
        network.load_state_dict(self.step.student.state_dict() | self.source_tensors)
        return self._described(network.eval())

    def _keep_source_model(self) -> None:
        student = self.step.student
        self._check_weights()
        self.processes.take_from_main(student.buffers())
        frozen = {name for name, parameter in student.named_parameters() if not parameter.requires_grad}
        self.source_tensors = {
            key: value.to("cpu", copy=True) for key, value in student.state_dict().items() if key not in frozen
        }
        self.processes.on_main(lambda: save_model(self.model, self.folder.candidate("source")))

    def _due(self, every: int) -> bool:
        return self.done > 0 and (self.done % every == 0 or self.done == self.plan.steps)

    def _due_for_validation(self) -> Survey | None:
        made = self.history.validations and self.history.validations[-1]["step"] == self.done
        return self.run.data.val if self._due(self.plan.validate_every) and not made else None

    def _validate_if_due(self) -> None:
        if not (val := self._due_for_validation()):
            return
        student = self.step.student.eval()
        self.processes.take_from_main(student.buffers())
        try:
            with uncompiled(self.plan):
                scores = self.run.score(self.model, val)
        except UserError as error:
            self._stop(str(error))
        student.train()
        self.history.validations.append({"step": self.done, **scores.summary(self.plan.data.source)})
        self.history.confusion = scores.confusion.tolist()
        if self.monitor:
            self.monitor.validated()

    def _log(self) -> None:
        steps, device = self.done - self.timed_from, self.processes.device
        memory = (
            torch.cuda.max_memory_allocated(device) if device.type == "cuda" else psutil.Process().memory_info().rss
        )
        self.history.rows.append(
            {
                "step": self.done,
                "head_lr": self.step.optimizer.param_groups[-1]["lr"],
                "seconds_per_step": self.busy / steps,
                "data_wait": self.waited / steps,
                "memory_gb": memory / 1e9,
                **self.meter.take_means(self.done),
            }
        )
        self.history.seconds += self.busy
        self.busy, self.waited, self.timed_from = 0.0, 0.0, self.done
        if self.monitor:
            self.monitor.logged()

    def _check_finite(self, finite: torch.Tensor) -> None:
        if self.processes.sum((~finite).int()).item():
            kept = (
                f"{self.folder.checkpoint} is the last good one, from step {self.saved}"
                if self.saved
                else "none was saved"
            )
            source = self.folder.candidate("source")
            sound = f" {source} is the model from before self-training." if self.source_tensors else ""
            raise UserError(
                f"A loss or weight became infinite or NaN by step {self.done}. As for checkpoints, {kept}. "
                "Start a new run with lower optimizer.lr and optimizer.head_lr, or with runtime.precision=float32."
                + sound
            )

    def _check_weights(self) -> None:
        """A bad gradient spoils the weights one step before any loss shows it."""
        weights = [tensor.isfinite().all() for tensor in self.step.student.state_dict().values()]
        self._check_finite(torch.stack([self.step.finite, *weights]).all())

    def _save(self) -> None:
        self._check_weights()
        progress = {
            "step": self.done,
            "inputs": self.run.inputs,
            "history": vars(self.history),
            "meter": self.meter.state_dict(),
            "source": self.source_tensors,
        }

        def write() -> None:
            save_checkpoint(self.folder.checkpoint, self.step, progress)
            save_model(self.model, self.folder.model)

        self.processes.on_main(write)
        self.saved = self.done

    def _stop(self, reason: str) -> NoReturn:
        if self.saved < self.done:
            self._save()
        program = "copt-train" if self.processes.count == 1 else "torchrun … -m copt_uda.train"
        command = f"{program} --resume --out {quoted(self.folder.path)}"
        raise UserError(f"{reason}\nThe run is saved at step {self.done}. Continue it with: {command}")
