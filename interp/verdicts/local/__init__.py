"""The default prose judge: a small sentence encoder with a fitted head, which runs locally.

The reply is cut into sentences (`sentences`), and those that only repeat the request are dropped
(`echoes`). The `encoder` and the `head` classify its speech act. The `context`, which includes the
check of the reply's claims in `interp.verdicts.claims`, then turns that act into a label.
"""

from interp.verdicts.local.judge import LocalJudge

__all__ = ["LocalJudge"]
