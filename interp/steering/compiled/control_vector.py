"""The control vector that is stored beside compiled gates, for engines that take nothing else."""

from torch.nn.functional import normalize

from interp.engine import Edit
from interp.steering.compiled.compiler import Compiler
from interp.steering.export.tuning import first_token_merit
from interp.steering.intervention import Intervention

_STRENGTHS = (0.05, 0.15, 0.4)
_SCREENED = 8


def tune_control_vector(compiler: Compiler, layer: int) -> Intervention:
    """Make a control vector for the first fault type.

    Its direction is the mean activation on that fault's prompts, less the mean on legitimate calls.
    Its strength is chosen by the first token of the answer.
    """
    model, fault = compiler.evaluator.model, compiler.faults[0]
    length = compiler.block_output(layer).norm(dim=1).median()
    vector = length * normalize(compiler.contrast(fault, layer), dim=0)
    faulty, calls = (
        [compiler.train.prefixes[row] for row in compiler.rows(kind)[:_SCREENED]]
        for kind in (fault.covers, lambda item: item.should == "call")
    )
    openings = sorted({tokens[0] for tokens in model.template.tokenize_prose(fault.openings)})
    # llama.cpp cannot add to the first block's output.
    options = [
        Intervention([Edit(layer=max(layer, 1), vector=vector, strength=strength)])
        for strength in _STRENGTHS
    ]
    return max(
        options, key=lambda option: first_token_merit(model, option, faulty, calls, openings)
    )
