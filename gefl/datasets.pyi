# For type checkers: at run time, gefl.datasets is datasets.py at the root.
from datasets import *  # noqa: F403
