"""L_VAD for any algorithm, and a benchmark for any auxiliary loss. Public names load on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
