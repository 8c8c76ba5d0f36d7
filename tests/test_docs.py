"""The docs' examples run, and their settings and links exist."""

import re
from pathlib import Path

import pytest
import yaml
from commands import ok
from samples import own_data

from copt_uda.train import Config, make_config
from copt_uda.train.planning.layers import parse_assignments, preset_names

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[ROOT / "docs" / page], re.S)


def test_from_two_folders_to_a_model_and_its_use_from_python():
    own_data(images=1)
    Path("data.yaml").write_text(blocks("own-data.md", "yaml")[0])
    entries = iter(blocks("own-data.md", "yaml")[1:])
    for line in "".join(blocks("own-data.md", "sh")).splitlines():
        said = ok(line, *(["--steps", 1, "--set", "data.crop=42"] if line.startswith("copt-train") else [])).out
        if line.startswith("copt-ask"):
            content, entry = yaml.safe_load(Path("data.yaml").read_text()), yaml.safe_load(next(entries))
            Path("data.yaml").write_text(yaml.safe_dump(content | entry))
            points = Path(*(one["labels"] for one in entry.values()))
            points.write_bytes(points.read_bytes().replace(b",,", b",car,"))
    assert "from 300 points" in said
    assert Path("predictions/0_overlay.jpg").exists() and Path("runs/mine/report.html").exists()

    namespace = {}
    for code in blocks("using.md", "python"):
        exec(code, namespace)
    assert namespace["mask"].shape == (48, 64) and namespace["metrics"]["step"] == 2 and namespace["copt"].bank.any()


def test_every_setting_is_documented():
    keys = set(Config.dotted_keys())
    rows = [line.split("|")[1] for line in PAGES[ROOT / "docs/settings.md"].splitlines() if line.startswith("| `")]
    assert set(re.findall(r"`(.*?)`", "".join(rows))) == {"derived"} | keys - {
        key.partition(".")[0] for key in keys if "." in key
    }
    Path("example.yaml").write_text(blocks("settings.md", "yaml")[0])
    assert make_config(file="example.yaml").teacher.threshold == 0.95


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_settings_presets_and_links_exist(page):
    text = PAGES[page]
    make_config("gta2cs", settings=parse_assignments(re.findall(r"--set ([a-z_]+\.[a-z_]+=[^\s`]+)", text)))
    assert set(re.findall(r"--preset ([a-z][\w-]+)", text)) <= set(preset_names())
    for target, anchor in re.findall(r"\]\((?!https?:)([^#)]*)#?([^)]*)\)", text):
        linked = (page.parent / target).resolve() if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor
