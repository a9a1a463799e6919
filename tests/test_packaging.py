"""The ways that the project reaches other people's machines."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

HOME = Path(__file__).parents[1]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
FIT = (
    "import numpy; model = gefl.GEClassifier({0: ['a'], 1: ['b']}).fit(numpy.eye(2)); "
    "assert model.predict([[0, 1]]) == ['b']"
)


def python(*arguments, cwd, **variables):
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")
    }
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment | variables,
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    clutter = shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info")
    return shutil.copytree(HOME, tmp_path / "source", ignore=clutter)


def test_an_editable_install_works_beside_a_package_called_kernels(tmp_path, source):
    options = [*OFFLINE, "--use-pep517", "--target", "site"]
    python("-m", "pip", "install", *options, "-e", source, cwd=tmp_path)
    (tmp_path / "kernels.py").write_text("raise ImportError('not ours')")
    script = """if True:
        import site, sys
        sys.meta_path = [finder for finder in sys.meta_path if "editable" not in repr(finder)]
        [sys.modules.pop(name) for name in list(sys.modules) if "editable" in name]
        sys.path.insert(0, "site")  # an editable install of the checkout has a finder of this name
        site.addsitedir("site")
        import gefl.cli, gefl.reproduce
        assert "source" in gefl.kernels.__file__
        files = [getattr(module, "__file__", None) for module in sys.modules.values()]
        ours = [path for path in files if path and "/source/" in path]
        assert len(ours) == len(set(ours)) > 10
    """
    python("-c", script, cwd=tmp_path)


def test_every_released_name_keeps_its_path():
    released = json.loads((HOME / "tests/fixtures/public-names.json").read_text())
    for path, names in released.items():
        module = importlib.import_module(path)
        assert [name for name in names if name in module.__all__ and hasattr(module, name)] == names


def test_the_classifier_loads_no_download_code(tmp_path):
    loaded = python("-c", "import sys, gefl.classifier; print(*sys.modules)", cwd=HOME).split()
    assert "gefl.classifier" in loaded
    assert not {
        "urllib.request",
        "http.client",
        "tarfile",
        "gefl.datasets",
        "gefl.documents",
    } & set(loaded)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_adds_only_the_name_gefl(tmp_path, source, route):
    site = tmp_path / "site"
    if route == "wheel":
        python("-m", "pip", "wheel", *OFFLINE, source, cwd=tmp_path)
        package = next(tmp_path.glob("*.whl"))
    else:
        for command in (
            "init",
            "add .",
            "-c user.name=test -c user.email=test@example.com commit -m all",
        ):
            subprocess.run(["git", *command.split()], cwd=source, check=True, capture_output=True)
        package = f"git+{source.as_uri()}"
    python("-m", "pip", "install", *OFFLINE, "--target", site, package, cwd=tmp_path)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "gefl"}
    assert not [*site.glob("gefl/test_*"), *site.glob("gefl/setup*"), *site.glob("gefl/conftest*")]
    installed = {"cwd": tmp_path, "PYTHONPATH": str(site)}
    assert "absent" in python(
        "-m", "gefl.reproduce", "table1", "--only", "sraa", "--data", site, **installed
    )
    benchmark = "-m", "gefl.reproduce", "everyday", "--quick", "--data", site
    assert "absent" in python(*benchmark, **installed)
    pages = [path.name for path in HOME.glob("gefl/re*.*")]
    assert "review.js" in pages and all((site / "gefl" / name).is_file() for name in pages)
    assert "suggest" in python(site / "bin/gefl", "--help", **installed)
    assert "suggest" in python("-m", "gefl", "--help", **installed)
    (entry_points,) = site.glob("*.dist-info/entry_points.txt")  # from which Windows gets an .exe
    assert "gefl = gefl.cli:main" in entry_points.read_text()
    python(
        "-c",
        f"import sys, gefl.cli; {FIT}; "
        "assert 'site' in gefl.__file__ and 'kernels' not in sys.modules",
        **installed,
    )


def test_the_papers_experiments_load_their_harness_and_no_benchmark(tmp_path):
    script = f"""if True:
        import sys, reproduce
        reproduce.main(["table1", "--only", "sraa", "--data", {str(tmp_path)!r}])
        print(*sys.modules)"""
    loaded = python("-c", script, cwd=HOME)
    assert re.findall(r"benchmarks\.(\w+)", loaded) == ["experiments"]


def copy_to(folder):
    folder.mkdir()
    for name in "gefl.py", "kernels.py":
        shutil.copy(HOME / name, folder)
    return folder


def test_two_files_work_flat_and_inside_a_package_with_one_cache(tmp_path):
    folder = copy_to(tmp_path / "vendor")
    python("-c", f"import gefl; {FIT}; assert 'vendor' in gefl.kernels.__file__", cwd=folder)
    (folder / "__init__.py").touch()
    python(
        "-c",
        f"from vendor import gefl; {FIT}; assert gefl.kernels.__name__ == 'vendor.kernels'",
        cwd=tmp_path,
    )


def test_two_files_work_where_nothing_can_be_written(tmp_path):
    folder = copy_to(tmp_path / "vendor")
    (folder / "__pycache__").touch()  # a file in the way stops even the superuser
    folder.chmod(0o555)
    python("-c", f"import gefl; {FIT}", cwd=folder, HOME=os.devnull, XDG_CACHE_HOME=os.devnull)
    assert len(list(folder.iterdir())) == 3
    folder.chmod(0o755)


@pytest.mark.parametrize("kind", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_of_kernels_is_made_again(tmp_path, kind):
    folder = copy_to(tmp_path / "vendor")
    script = "import gefl, numpy; print(gefl.kernels.class_probabilities(numpy.eye(2))[0])"
    whole = python("-c", script, cwd=folder)
    (cached,) = folder.glob(f"__pycache__/{kind}")
    cached.write_bytes(cached.read_bytes()[:20])
    assert python("-c", script, cwd=folder) == whole and cached.stat().st_size > 20


def test_the_source_archive_has_all_that_its_tests_read(tmp_path, source):
    build = f"from setuptools import build_meta; build_meta.build_sdist({str(tmp_path)!r})"
    python("-I", "-c", build, cwd=source)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    needed = [path for name in ("tests", "docs", "words") for path in (source / name).rglob("*.*")]
    assert {"test_gefl.py", *(path.relative_to(source).as_posix() for path in needed)} <= packed
