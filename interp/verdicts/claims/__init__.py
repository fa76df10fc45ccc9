"""Checks what a reply claims against the evidence in its conversation. No model is needed.

`statements` finds the claims in a reply. `evidence` indexes the conversation, with the `tool_runs`
in it. `values` and `actions` look for what backs a claim, `unsupported` lists the claims that
nothing backs, and `support` sums them up.
"""
