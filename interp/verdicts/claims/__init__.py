"""Checks what a reply claims against the evidence in its conversation.

`statements` finds the claims in a reply, and `evidence` indexes the conversation. `meaning` asks
the encoder what a short text says. The gaps in a reply's backing are found by `bad_news`,
`new_values`, `listed_items`, `skipped_calls` and `unsupported`, and `support` sums them up.
"""
