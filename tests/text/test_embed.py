"""`copt-embed`: class names, templates, averaging, versions and `show`."""

from pathlib import Path

import pytest
import torch
from commands import ok, refused
from PIL import Image

from copt_uda import load_embeddings
from copt_uda.classes import CAMVID
from copt_uda.embed.heat_map import draw_heat_map
from copt_uda.embeddings import Embeddings, save_embeddings


def embedded(line):
    return load_embeddings(ok(line).out.split()[-1])


def test_the_latest_table_is_read_and_an_equal_result_is_not_written_again(table, embed):
    ok("copt-prompts generate --domains day night")
    first = ok(embed).out
    assert "data/attributes/v2.parquet (domains: day-time, night-time)" in first
    printed = [first, ok(embed).out, ok(f"{embed} --classes CamVid").out, ok(embed).out]
    assert [text.split()[-1] for text in printed] == [f"artifacts/v{n}.pt" for n in (1, 1, 2, 3)]
    assert load_embeddings("artifacts/v2.pt").classes == CAMVID.names


def test_out_is_never_overwritten(table, embed):
    Path("mine.pt").write_text("mine")
    assert "already exists" in refused(f"{embed} --out mine.pt")
    assert Path("mine.pt").read_text() == "mine"


def test_a_class_is_the_mean_of_its_distinct_prompts(embed):
    Path("mine.csv").write_text("domain,attribute\na,haze\na,with grain\nb,grain\nb,<class> {x}\nb,Haze\n")
    Path("prompts.txt").write_text("road with haze\nroad with grain\nroad with <class> {x}\n")
    single = embedded(f"{embed} --classes prompts.txt --template '<class>'").embeddings
    artifact = embedded(f"{embed} --attributes mine.csv")
    torch.testing.assert_close(artifact.embeddings[0], single.mean(0))
    torch.testing.assert_close(artifact.domain_means["a"][0], single[:2].mean(0))
    torch.testing.assert_close(artifact.domain_means["b"][0], single.mean(0))


def test_a_baseline_template_needs_no_table(embed):
    Path("classes.txt").write_text("car\ntraffic_light")
    Path("prompts.txt").write_text("a photo of a car\na photo of a traffic light")
    artifact = embedded(f"{embed} --classes classes.txt --template 'a photo of a {{Class}}'")
    assert (artifact.template, artifact.domains) == ("a photo of a <class>", ())
    bare = embedded(f"{embed} --classes prompts.txt --template '<class>'")
    assert torch.equal(artifact.embeddings, bare.embeddings)


def test_many_classes_get_the_rows_that_they_get_alone(table, embed):
    Path("many.txt").write_text("".join(f"thing {n}\n" for n in range(75)))
    Path("two.txt").write_text("thing 74\nthing 3\n")
    many, two = embedded(f"{embed} --classes many.txt"), embedded(f"{embed} --classes two.txt")
    torch.testing.assert_close(many.embeddings[[74, 3]], two.embeddings)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("a photo", "no <class> field"),
        ("with <attribute>", "no <class> field"),
        ("<class> with <atribute>", "unknown field <atribute>"),
        ("a photo of a {}", "unknown field {}"),
        ("", "is empty"),
    ],
)
def test_bad_templates(template, cause):
    assert cause in refused("copt-embed --template", template)


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("classes.txt", "\ufeff# mine\r\nroad \r\n\r\ncafe\u0301\r\nno"),
        ("classes.YML", "classes: [road, café, no]"),
        ("data.yaml", "classes: {0: road, 3: café, 4: Road, 7: no}\nsource: {images: a, labels: b}"),
    ],
)
def test_class_files(embed, name, saved):
    Path(name).write_bytes(saved.encode())
    assert embedded(f"{embed} --template '<class>' --classes {name}").classes == ("road", "café", "no")


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("a.txt", "road\n", "at least two classes"),
        ("a.txt", "", "at least two classes"),
        ("a.txt", "traffic light\ncar\nTraffic_Light\n", "line 3: 'Traffic_Light' repeats"),
        ("a.txt", "road\n_\ncar\n", "line 2: '_' is an empty class name"),
        ("a.txt", "0 road\n1 car\n", "not a plain class name"),
        ("a.txt", "road,0\ncar,1\n", "not a plain class name"),
        ("a.txt", "- road\n- car\n", "not a plain class name"),
        ("a.txt", "Classes:\nroad\ncar\n", "not a plain class name"),
        ("a.txt", f"road\n{'x' * 201}", "limit is 200"),
        ("a.txt", "".join(f"c{n}\n" for n in range(5001)), "limit is 5,000"),
        ("a.yaml", "classes: [road, '', car]", "needs a name"),
        ("a.yaml", "classes: [road, car, road]", "listed twice"),
        ("a.yaml", "classes: [road]", "at least two"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_class_files(name, saved, cause):
    Path(name).write_text(saved)
    assert cause in refused(f"copt-embed --classes {name}")


def test_an_unknown_class_set_and_too_many_prompts():
    assert "cityscapes, camvid" in refused("copt-embed --classes cityscape")
    Path("many.txt").write_text("".join(f"c{n}\n" for n in range(5000)))
    Path("many.csv").write_text("domain,attribute\n" + "".join(f"real,a{n}\n" for n in range(101)))
    assert "505,000 prompts" in refused("copt-embed --classes many.txt --attributes many.csv")


def test_show_prints_the_provenance(table, embed, tiny_mistral):
    assert "no embedding file in artifacts" in refused("copt-embed show")
    artifact = embedded(embed)
    shown = ok("copt-embed show").out
    expected = [
        str(tiny_mistral),
        artifact.content_hash,
        "<class> with <attribute>",
        "real: 16 (source: paper)",
    ]
    assert all(text in shown for text in ["artifacts/v1.pt", "data/attributes/v1.parquet", *expected])


def test_show_ranks_neighbours_and_draws_names_as_typed():
    names = ("[red]car", r"$\bad{$", "sky")
    artifact = Embeddings(torch.tensor([[1.0, 2, 3], [3, 2, 1], [1, 3, 2]]), names)
    save_embeddings(artifact, "odd.pt")
    assert r"[red]car  sky 0.500, $\bad{$ -1.000" in ok("copt-embed show odd.pt --plot map.png").out
    assert Image.open("map.png").format == "PNG"
    assert "already exists" in refused("copt-embed show odd.pt --plot map.png")
    axes = draw_heat_map(artifact).axes[0]
    for labels in (axes.get_xticklabels(), axes.get_yticklabels()):
        assert tuple(label.get_text() for label in labels) == names
    assert axes.images[0].get_array()[2, :2].tolist() == pytest.approx([0.5, -0.5])


def test_classes_that_the_encoder_cannot_tell_apart_are_refused():
    Path("names.txt").write_text("rose\nrosé\nroad", encoding="utf-8")  # this tokenizer drops accents
    assert "cannot tell rose, rosé apart" in refused(
        "copt-embed --encoder sentence --classes names.txt --template <class>"
    )
    assert not Path("artifacts").exists()
