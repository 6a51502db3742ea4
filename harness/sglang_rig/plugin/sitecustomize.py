"""Python runs this at the start of each of SGLang's processes.

SGLang imports GPU kernels and media libraries that a text model on the CPU never calls, so each
gets an empty stand-in.
"""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

NEVER_CALLED = (
    "IPython",
    "decord",
    "sgl_kernel",
    "sglang.srt.multimodal.exact_gpu_image_preprocess",
    "soundfile",
    "torchaudio",
    "torchcodec",
    "torchvision",
)


class StandIns(MetaPathFinder, Loader):
    def find_spec(self, name, path, target=None):
        is_ours = any(f"{name}.".startswith(f"{package}.") for package in NEVER_CALLED)
        return ModuleSpec(name, self, is_package=True) if is_ours else None

    def exec_module(self, module):
        def anything(name):
            if name.startswith("__"):
                raise AttributeError(name)
            return MagicMock(name=f"{module.__name__}.{name}")

        module.__getattr__, module.__version__ = anything, "0"


sys.meta_path.insert(0, StandIns())
sys.modules["vllm"] = None  # it lies beside the PyTorch that is shared, and SGLang would import it
