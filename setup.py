"""Installs the flat modules as one package, `gefl`, because `kernels` and `datasets` are other projects' names too."""

import os
import sys
from typing import Any

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildPackage(build_py):
    def find_package_modules(self, package: str, package_dir: Any) -> Any:
        modules = super().find_package_modules(package, package_dir)
        return [(package, "__init__" if name == "gefl" else name, path) for package, name, path in modules
                if not os.path.basename(path).startswith(("test_", "conftest", "setup"))]


if "editable_wheel" in sys.argv:  # the checkout goes on the path, where gefl.py acts as the package
    setup(py_modules=["gefl"], package_dir={"": "."})
else:
    setup(packages=["gefl"], package_dir={"gefl": "."}, cmdclass={"build_py": BuildPackage})
