"""The distribution: what it holds, what it imports, and that it works away from the checkout."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path
from zipfile import ZipFile

import pytest
from commands import start

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
FOLDERS = PROJECT["tool"]["setuptools"]["package-dir"]
STAGES = {"copt_uda.prompt_gen", "copt_uda.embed", "copt_uda.train"}


def python(*arguments, **environment):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_wheel_is_whole_and_its_three_commands_work():
    shipped = set()
    for package, folder in FOLDERS.items():
        shutil.copytree(ROOT / folder, f"source/{folder}", ignore=shutil.ignore_patterns("__pycache__"))
        files = [path for path in Path("source", folder).rglob("*") if path.is_file()]
        if package == "copt_uda.paper":  # the user's own tables lie beside it, and must stay out
            files = [path for path in files if path.name in ("__init__.py", "paper.json")]
        shipped |= {f"{package.replace('.', '/')}/{path.relative_to(f'source/{folder}')}" for path in files}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    python("-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check", "--outdir", "dist", "source")
    (wheel,) = Path("dist").iterdir()
    assert {name for name in ZipFile(wheel).namelist() if ".dist-info/" not in name} == shipped

    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", wheel)
    installed = {"PYTHONPATH": str(Path("site").resolve())}
    location = python("-c", "import importlib.util as u; print(u.find_spec('copt_uda.train').origin)", **installed)
    assert location.startswith(installed["PYTHONPATH"])
    python("site/bin/copt-prompts", "generate", "--domains", "synthetic", "real", **installed)
    python("site/bin/copt-embed", "--encoder", "clip", **installed)
    for name in ("openai", "open_clip", "sentence_transformers", "transformers"):  # training needs none of them
        Path(f"site/{name}.py").write_text("raise ImportError('not installed')")
    python("site/bin/copt-train", "--embeddings", "artifacts/v1.pt", "--steps", "2", **installed)
    written = {path.name for path in Path("runs/demo-copt").iterdir()}
    assert {"config.yaml", "log.csv", "last.pt", "model.safetensors", "metrics.json", "report.html"} <= written


def test_stages_import_the_library_and_never_each_other():
    for folder in FOLDERS.values():
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    module = getattr(node, "module", None) or ""
                    names = [f"{module}.{alias.name}".lstrip(".") for alias in node.names]
                    if folder == "copt_uda" and getattr(node, "level", 0) == len(path.relative_to(ROOT).parts) - 1:
                        names = [f"copt_uda.{name}" for name in names]
                    assert not {".".join(name.split(".")[:2]) for name in names} & STAGES, path


ROOMS = {
    "copt_uda": ["io", "models", "inference", "text", "commands"],
    "train": [
        "config",
        "data",
        "planning",
        "method",
        "records",
        "report",
        "scoring",
        "ask",
        "run",
        "launch",
        "commands",
    ],
}
"""A room imports only those before it."""


def imports_within(folder):
    """Each module's imports from its own package, those inside functions and for type checking too."""
    modules = {path.relative_to(ROOT / folder).with_suffix("").parts: path for path in (ROOT / folder).rglob("*.py")}
    graph = {module: set() for module in modules}
    for module, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = (*module[: -node.level], *filter(None, (node.module or "").split(".")))
                for alias in node.names:
                    graph[module].add(next(m for m in ((*base, alias.name), base, (*base, "__init__")) if m in modules))
    return graph


@pytest.mark.parametrize("folder", ROOMS)
def test_imports_run_one_way(folder):
    graph, order = imports_within(folder), ROOMS[folder]
    TopologicalSorter(graph).prepare()  # raises on a circle
    assert {module[0] for module in graph if len(module) > 1} <= set(order)
    for module, imported in graph.items():
        if module[-1] == "__init__":
            assert ast.get_docstring(ast.parse(ROOT.joinpath(folder, *module).with_suffix(".py").read_bytes())), module
        for other in imported:
            if module[0] in order and other[0] in order:
                assert order.index(other[0]) <= order.index(module[0]), f"{module} imports {other}"


@pytest.mark.parametrize("command", PROJECT["project"]["scripts"])
def test_help_imports_nothing_heavy(command):
    process = start(f"{command} --help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    output = process.communicate()[0]
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "Usage:" in output and "typer" in imported and not imported & {"torch", "numpy", "pandas", "openai"}


def test_the_benchmarks_import():
    scripts = {path.stem for path in ROOT.glob("benchmarks/**/*.py")} - {"unet"}  # which needs the study's extra
    folders = os.pathsep.join(str(ROOT / folder) for folder in ("benchmarks", "benchmarks/shifts"))
    assert "study" in scripts and not python("-c", f"import {', '.join(sorted(scripts))}", PYTHONPATH=folders)
