"""Installs one package, `gefl`, because `kernels` and `datasets` are other projects' names too."""

import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# Hugging Face's `kernels` has a setuptools plug-in, which must not find our kernels.py instead.
sys.path = [folder for folder in sys.path if Path(folder).resolve() != Path.cwd().resolve()]

# A place in the installed package: its file in the checkout.
INSTALLED = {
    Path("__init__.py"): Path("gefl.py"),
    Path("__main__.py"): Path("gefl/cli.py"),
    **{Path(name): Path(name) for name in ("kernels.py", "datasets.py", "reproduce.py")},
    **{Path(path.name): path for path in Path("gefl").glob("*.*") if path.suffix != ".pyi"},
    **{path: path for path in [*Path("benchmarks").glob("*.py"), *Path("words").iterdir()]},
}


class BuildPackage(build_py):
    def run(self) -> None:
        if self.editable_mode:  # in the checkout, gefl.py acts as the package
            return
        for place, source in INSTALLED.items():
            target = Path(self.build_lib, "gefl", place)
            self.mkpath(str(target.parent))
            self.copy_file(str(source), str(target))

    def get_source_files(self) -> list[str]:
        return list(map(str, INSTALLED.values()))


setup(cmdclass={"build_py": BuildPackage})
