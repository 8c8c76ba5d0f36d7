"""Faults that no one file shows: labels that disagree within their set, and images that two roles share."""

import filecmp
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from copt_uda.classes import IGNORE, class_key
from copt_uda.errors import UserError, listing

from ..labels.encoding import Clue, LabelEncoding
from ..labels.masks import converted_ids
from .survey import Survey


def ignore_slivers(survey: Survey) -> bool:
    """In the sets that are fully drawn, first class and all, ignore what is undrawn. Returns whether there are any."""
    changed = False
    for image_set, positions in survey.split.sets.items():
        encoding, drawn = image_set.encoding, survey.labels_with(Clue.FIRST_CLASS_DRAWN, positions)
        if encoding and encoding.undrawn is None and drawn and not survey.labels_with(Clue.UNDRAWN_AREA, positions):
            encoding.undrawn, changed = IGNORE, True
    return changed


def disagreements(survey: Survey) -> Iterator[str]:
    for image_set, positions in survey.split.sets.items():
        assert image_set.encoding and image_set.labels
        if not survey.labels_with(Clue.USES_VOID, positions):
            yield from _binary_masks(survey, positions, image_set.encoding)
        if len(converted := survey.labels_with(Clue.ONLY_TRAIN_IDS, positions)) > 0.9 * len(positions):
            yield converted_ids(converted[0])
        yield from _first_class_drawn(survey, positions, image_set.encoding)
        if not (image_set.benchmark_ending or survey.split.samples[positions[0]].points):
            yield from _swapped_palettes(survey, positions)
            yield from _folder_per_class(survey, positions, image_set.labels)


def _first_class_drawn(survey: Survey, positions: list[int], encoding: LabelEncoding) -> Iterator[str]:
    if not (drawn := survey.labels_with(Clue.FIRST_CLASS_DRAWN, positions)):
        return
    first, *others = survey.split.classes.names
    by_number = drawn[0].lower().endswith(".txt") and not encoding.own_classes
    if by_number and not survey.counts[positions, -1].any():
        yield (
            f"{drawn[0]} has polygons of {first}, and no file has {others[-1]}. If YOLO's numbers start at "
            f"{others[0]}, give the set `classes: [{listing(others, 255)}]`; if at {first}, give it the whole list."
        )
    elif encoding.undrawn is None:
        keep = f", and give the set `classes: [{listing([first, *others], 255)}]`" if by_number else ""
        new = f" If it is none of them, put `background` first in the top-level `classes`{keep}."
        yield (
            f"{drawn[0]} has shapes of {first}, the first class, so what the set's shapes leave uncovered may not be "
            f"{first}. If it is not labelled, add `undrawn: ignore` to the set. If it is one of the classes, add "
            f"`undrawn: NAME`.{'' if class_key(first) == 'background' else new}"
        )


def _binary_masks(survey: Survey, positions: list[int], encoding: LabelEncoding) -> Iterator[str]:
    if not (labels := survey.labels_with(Clue.BINARY, positions)):
        return
    names, value = survey.split.classes.names, encoding.unstated
    beside_zero = np.delete(survey.counts[positions], encoding.indices.get(0, 0) % len(names), axis=1)
    fault, classes = f"Masks such as {labels[0]} hold only", f"{value}: {names[1]}"
    if len(others := np.flatnonzero(beside_zero.any(1))):
        other = survey.split.samples[positions[others[0]]].label
        fault = f"The values of {listing(labels, 3)} differ in kind from those of {other}: they are"
        classes = f"1: {names[1]}, 255: {names[1]}"
    yield (
        f"{fault} 0 and {value}, and {value} would be ignored. If it is a class, write "
        f"`classes: {{0: {names[0]}, {classes}}}`. If it is void, write `ignore: {value}`."
    )


def _swapped_palettes(survey: Survey, positions: list[int]) -> Iterator[str]:
    """One colour that stands for different classes in two files."""
    colours, names, samples = survey.colours[positions], survey.split.classes.names, survey.split.samples
    uses: dict[int, dict[int, list[int]]] = {}
    for file, index in np.argwhere(colours >= 0).tolist():
        uses.setdefault(int(colours[file, index]), {}).setdefault(index, []).append(positions[file])
    for colour, files in uses.items():
        if len(files) > 1:
            usual, odd, *_ = sorted(files, key=lambda index: -len(files[index]))
            yield (
                f"The palette of {listing([samples[i].label for i in files[odd]], 3)} differs from that of "
                f"{samples[files[usual][0]].label}: #{colour:06x} is {names[odd]} in one and {names[usual]} in the "
                f'other. Give the classes as colours, as in `classes: {{"#{colour:06x}": {names[usual]}, …}}`.'
            )
            return


def _folder_per_class(survey: Survey, positions: list[int], labels: Path) -> Iterator[str]:
    """A sub-folder that is named after one class, while its labels hold just one other beside the first."""
    names, by_folder = survey.split.classes.names, dict[str, list[int]]()
    for i in positions:
        folder, _, _ = (survey.split.samples[i].label or "").rpartition("/")
        if folder.startswith(f"{labels}/"):
            by_folder.setdefault(folder.removeprefix(f"{labels}/"), []).append(i)
    for folder, members in by_folder.items():
        words = f" {class_key(folder.replace('/', ' '))} "
        named = [name for name in names[1:] if f" {class_key(name)} " in words or f" {class_key(name)}s " in words]
        held = [names[index] for index in np.flatnonzero(survey.counts[members].any(0)) if index]
        if named and len(held) == 1 and held[0] not in named:
            yield (
                f"{labels} seems to have a folder for each class, but the labels in {folder} hold the value of "
                f"{held[0]}, not of {named[0]}. Merge them into one mask for each image, with a value for each class."
            )
            return


def shared_images(val: Survey, trained: Survey) -> list[str]:
    """The validation images that are in `trained` too: the same bytes, or the same labels on nearly the same pixels."""
    masked = [sample for sample in trained.split.samples if not sample.points]  # points give little away
    by_image = {trained.image_digests[sample.name]: sample for sample in masked}
    by_label = {trained.label_digests[sample.name]: sample for sample in masked}
    shared = []
    for sample, counts in zip(val.split.samples, val.counts, strict=True):
        twin = by_image.get(val.image_digests[sample.name])
        if twin and filecmp.cmp(twin.image, sample.image, shallow=False):
            shared.append(sample.image)
        elif np.count_nonzero(counts) > 1 and (twin := by_label.get(val.label_digests[sample.name])):
            try:
                ours, theirs = (val.split.read_picture(each, None).pixels for each in (sample, twin))
            except UserError:  # reading it in earnest reports it
                continue
            if ours.shape == theirs.shape and np.abs(ours.astype(np.int16) - theirs).mean() < 2:
                shared.append(sample.image)
    return shared
