"""`copt-embed`: from an attribute table to class embeddings."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from copt_uda.cli import new_app, notice, run, say
from copt_uda.errors import UserError
from copt_uda.text.attributes import read_table
from copt_uda.text.versions import ARTIFACTS, TABLES, check_new

from .prompts import DEFAULT_TEMPLATE, Template

DEFAULT_MODELS = {
    "clip": "ViT-B-32-quickgelu:openai",
    "mistral": "mistralai/Mistral-7B-v0.1",
    "sentence": "sentence-transformers/all-MiniLM-L6-v2",
}
MAX_PROMPTS = 500_000

app = new_app()


@app.callback(invoke_without_command=True)
def embed(
    context: typer.Context,
    encoder: Annotated[
        Literal["clip", "mistral", "sentence"],
        typer.Option(case_sensitive=False, help="mistral stands for any causal language model."),
    ] = "clip",
    model: Annotated[
        str | None,
        typer.Option(help=f"A model's name or folder. Defaults: {', '.join(DEFAULT_MODELS.values())}."),
    ] = None,
    attributes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A parquet or CSV table. Default: the latest version.")
    ] = None,
    classes: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE",
            help="cityscapes, camvid, a YAML data file, a text file with a name per line, or an artifact.",
        ),
    ] = "cityscapes",
    template: Annotated[
        str, typer.Option(help="The prompt. One without <attribute> is a baseline, and needs no table.")
    ] = DEFAULT_TEMPLATE,
    out: Annotated[Path | None, typer.Option(help="A new file. Default: artifacts/vN.pt.")] = None,
    batch_size: Annotated[int, typer.Option(min=1, max=2048, help="Prompts encoded at once.")] = 64,
) -> None:
    """Embed each class as the mean of its prompts, for `copt-train --embeddings`."""
    if context.invoked_subcommand:
        return
    from .class_names import read_class_names

    if out:
        check_new(out, ".pt", "--out")
    form, names = Template(template), read_class_names(classes)
    table = TABLES.given_or_latest(attributes) if form.uses_attributes else None
    answers = read_table(table) if table else []
    if table:
        say(f"Attributes: {table} (domains: {', '.join(answer.domain for answer in answers)})")
    else:
        notice("The template has no <attribute> field, so this is a baseline that uses no attribute table.")
    if (count := len(names) * sum(len(answer.attributes) for answer in answers)) > MAX_PROMPTS:
        raise UserError(f"That makes {count:,} prompts, and the limit is {MAX_PROMPTS:,}. Use fewer attributes.")

    from copt_uda.embeddings import load_embeddings, save_embeddings

    from .build import build_embeddings

    model = model or DEFAULT_MODELS[encoder]
    say(f"Encoding {len(names)} classes with {model}")
    artifact = build_embeddings(encoder, model, form, names, answers, table, batch_size)
    write = partial(save_embeddings, artifact)
    ARTIFACTS.save(out, write, equals=lambda old: load_embeddings(old).content_hash == artifact.content_hash)


@app.command()
def show(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="An artifact. Default: the latest version.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw a heat map into this new file.")] = None,
) -> None:
    """Print where an artifact came from and each class's nearest classes."""
    if plot:
        check_new(plot, ".png", "--plot")
    path = ARTIFACTS.given_or_latest(file)

    from copt_uda.embeddings import load_embeddings

    from .summary import summary_lines

    artifact = load_embeddings(path)
    say("\n".join([str(path), *summary_lines(artifact)]))
    if plot:
        from .heat_map import save_heat_map

        save_heat_map(artifact, plot)
        say(f"Wrote {plot}")


def main() -> None:
    run(app)
