"""ONNX's operators as compositions of primitives, from which their shapes and gradients follow.

Every module here is imported, so a new operator needs only a function marked with `@operator`.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
