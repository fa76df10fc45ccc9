"""Running a model: loading, prompts, hook sites, prefix sharing, generation and edits."""

import lazy_loader

# Lazy, so that evaluating a served model can use `options` and `schema` without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
