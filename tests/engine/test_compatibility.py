import warnings
from dataclasses import replace

import pytest

from interp.engine.compatibility import check_fit, describe_fit
from interp.errors import InterpWarning
from tests.engine.plain import tiny


def test_a_published_base_does_not_vouch_for_its_adapter():
    model = replace(tiny()[0], name="someone/adapter", revision="of its base", adapter_hash="first")
    fitted = describe_fit(model) | {"weights_hash": "in another dtype"}
    with warnings.catch_warnings(action="error"):
        check_fit(fitted, "probe", model)
    with pytest.warns(InterpWarning, match="differs in its weights"):
        check_fit(fitted, "probe", replace(model, adapter_hash="retrained"))
