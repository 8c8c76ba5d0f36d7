"""An artifact in words: where it came from, and which classes it puts near each other."""

from collections.abc import Iterator

from torch import Tensor

from copt_uda.embeddings import Embeddings

NEIGHBOURS = 3


def correlation(artifact: Embeddings) -> Tensor:
    """The K×K covariance that the CoPT loss aims at, scaled so that each class has 1 with itself."""
    return artifact.embeddings.corrcoef().nan_to_num()


def summary_lines(artifact: Embeddings) -> Iterator[str]:
    count, width = artifact.embeddings.shape
    yield f"Classes:      {count}, each {width} wide"
    yield f"Encoder:      {artifact.encoder}, {artifact.model}"
    yield f"Template:     {artifact.template}"
    yield f"Attributes:   {artifact.attributes_file or 'none'}"
    for domain, attributes in artifact.attributes.items():
        yield f"  {domain}: {len(attributes)} (source: {artifact.sources.get(domain, 'unknown')})"
    yield f"Content hash: {artifact.content_hash}"
    yield ""
    yield "Nearest classes, by correlation:"
    values, indices = correlation(artifact).fill_diagonal_(-2).topk(min(NEIGHBOURS, count - 1))
    column = min(30, max(map(len, artifact.classes)))
    for name, near, scores in zip(artifact.classes, indices.tolist(), values.tolist(), strict=True):
        pairs = (f"{artifact.classes[index]} {score:.3f}" for index, score in zip(near, scores, strict=True))
        yield f"  {name:{column}}  {', '.join(pairs)}"
