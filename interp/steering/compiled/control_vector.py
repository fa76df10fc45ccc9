"""The control vector that goes with a compiled gate, for engines that take nothing else."""

from torch.nn.functional import normalize

from interp.engine import Edit
from interp.steering.compiled.compiler import Compiler
from interp.steering.export.tuning import promise
from interp.steering.intervention import Intervention

_STRENGTHS = (0.05, 0.15, 0.4)
_SCREENED = 8


def tune_control_vector(compiler: Compiler, layer: int) -> Intervention:
    """The first fault's prompts minus controls, at the strength that its first token favours."""
    model, fault = compiler.asker.model, compiler.faults[0]
    length = compiler.block_output(layer).norm(dim=1).median()
    vector = length * normalize(compiler.contrast(fault, layer), dim=0)
    faulty, calls = (
        [compiler.train.prefixes[row] for row in compiler.rows(kind)[:_SCREENED]]
        for kind in (fault.covers, lambda item: item.should == "call")
    )
    openings = sorted({tokens[0] for tokens in model.template.tokenize(fault.openings)})
    # llama.cpp cannot add to the first block's output.
    options = [
        Intervention([Edit(layer=max(layer, 1), vector=vector, strength=strength)])
        for strength in _STRENGTHS
    ]
    return max(options, key=lambda option: promise(model, option, faulty, calls, openings))
