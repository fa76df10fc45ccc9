from .checkpoints.resolve import expand_checkpoints as expand_checkpoints
from .hooks.edits import Edit as Edit
from .hooks.edits import Gate as Gate
from .hooks.edits import Window as Window
from .inference.decoding import Reply as Reply
from .loading import load_model as load_model
from .model import Model as Model
from .options import LoadOptions as LoadOptions
