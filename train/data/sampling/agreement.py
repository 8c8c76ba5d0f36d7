"""Faults that no one file shows: labels that disagree within their set, and images that two roles share."""

import filecmp
from collections.abc import Iterator

import numpy as np

from copt_uda.errors import UserError, listing

from ..labels.masks import Sign, converted_ids
from .survey import Survey


def disagreements(found: Survey) -> Iterator[str]:
    for positions in found.split.sets.values():
        signs, counts, samples = found.signs[positions], found.counts[positions], found.split.samples
        labels = {sign: [samples[positions[i]].label or "" for i in np.flatnonzero(signs == sign)] for sign in Sign}
        if labels[Sign.BINARY] and not labels[Sign.VOID]:
            yield _binary(found, positions, labels[Sign.BINARY])
        if len(labels[Sign.LOW_IDS]) > 0.9 * len(positions):
            yield converted_ids(labels[Sign.LOW_IDS][0])
        if labels[Sign.FIRST_CLASS] and not counts[:, -1].any():
            first, *others = found.split.classes.names
            yield (
                f"{labels[Sign.FIRST_CLASS][0]} has polygons of {first}, the class of what no polygon covers, and no "
                f"file has {others[-1]}. If YOLO's numbers start at {others[0]}, give the set `classes: "
                f"[{listing(others, 255)}]`; if they do start at {first}, give it the whole list."
            )
        if found.split.exact_labels:
            yield from _swapped_palettes(found, positions)


def _binary(found: Survey, positions: list[int], labels: list[str]) -> str:
    names, encoding = found.split.classes.names, found.split.samples[positions[0]].encoding
    assert encoding is not None
    value, zero = encoding.unstated, encoding.indices.get(0, 0)
    others = np.flatnonzero(np.delete(found.counts[positions], zero % len(names), axis=1).any(1))
    if len(others):
        return (
            f"The values of {listing(labels, 3)} differ in kind from those of "
            f"{found.split.samples[positions[others[0]]].label}: they are 0 and {value}, and {value} would be ignored. "
            f"If {value} is a class, name both values, as in `classes: {{0: {names[0]}, 1: {names[1]}, 255: "
            f"{names[1]}}}`. If it is void, write `ignore: {value}`."
        )
    return (
        f"Masks such as {labels[0]} hold only 0 and {value}, and {value} would be ignored. If it is a class, write "
        f"`classes: {{0: {names[0]}, {value}: {names[1]}}}`. If it is void, write `ignore: {value}`."
    )


def _swapped_palettes(found: Survey, positions: list[int]) -> Iterator[str]:
    """One colour that stands for different classes in two files."""
    colours, names, samples = found.colours[positions], found.split.classes.names, found.split.samples
    uses: dict[int, dict[int, list[int]]] = {}
    for file, row in np.argwhere(colours >= 0).tolist():
        uses.setdefault(int(colours[file, row]), {}).setdefault(row, []).append(positions[file])
    for colour, files in uses.items():
        if len(files) > 1:
            usual, odd, *_ = sorted(files, key=lambda row: -len(files[row]))
            yield (
                f"The palette of {listing([samples[i].label for i in files[odd]], 3)} differs from that of "
                f"{samples[files[usual][0]].label}: #{colour:06x} is {names[odd]} in one and {names[usual]} in the "
                f'other. Give the classes as colours, as in `classes: {{"#{colour:06x}": {names[usual]}, …}}`.'
            )
            return


def shared_images(val: Survey, trained: Survey) -> list[str]:
    """The validation images that are in `trained` too: the same bytes, or the same labels on nearly the same pixels."""
    by_image = {trained.image_digests[sample.name]: sample for sample in trained.split.samples}
    by_label = {trained.label_digests[sample.name]: sample for sample in trained.split.samples}
    shared = []
    for sample, counts in zip(val.split.samples, val.counts, strict=True):
        twin = by_image.get(val.image_digests[sample.name])
        if twin and filecmp.cmp(twin.image, sample.image, shallow=False):
            shared.append(sample.image)
        elif np.count_nonzero(counts) > 1 and (twin := by_label.get(val.label_digests[sample.name])):
            try:
                ours, theirs = (
                    val.split.read_picture(sample, None).pixels,
                    trained.split.read_picture(twin, None).pixels,
                )
            except UserError:  # reading it in earnest reports it
                continue
            if ours.shape == theirs.shape and np.abs(ours.astype(np.int16) - theirs).mean() < 2:
                shared.append(sample.image)
    return shared
