"""Finding how a model comes to a call: which layers, heads and spans of the prompt lead to it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
