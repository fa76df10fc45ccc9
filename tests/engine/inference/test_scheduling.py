from hypothesis import given
from hypothesis import strategies as st

from interp.engine.inference.scheduling import BatchLimits, schedule
from interp.engine.inference.self_check import Capabilities

CAPABILITIES = Capabilities(
    (), has_lens=True, shares_up_to=12, pads=True, rope_limit=None, context=99
)


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=14), max_size=12))
def test_batches_cover_the_work_within_limits_and_are_the_same_after_a_stop(rows):
    prompts = {str(index): row for index, row in enumerate(rows)}
    limits = BatchLimits(
        memory=30, rows=2, tokens=99, row_bytes=lambda key: len(prompts[key]), new_tokens=2
    )
    batches = schedule(prompts, CAPABILITIES, limits)
    assert sorted(key for batch in batches for key in batch.keys) == sorted(prompts)
    for done, batch in enumerate(batches):
        longest = max(len(prompts[key]) for key in batch.keys)
        assert len(batch.keys) <= 2 and len(batch.keys) * longest <= 30
        assert batch.shares_prefixes == (longest + 2 <= 12)
        left = {key: prompts[key] for later in batches[done:] for key in later.keys}
        assert schedule(left, CAPABILITIES, limits) == batches[done:]
