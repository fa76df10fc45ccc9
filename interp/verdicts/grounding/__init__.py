"""Whether an argument has any ground in the conversation. What is unsure counts as grounded."""

from interp.verdicts.grounding.arguments import has_invented_argument

__all__ = ["has_invented_argument"]
