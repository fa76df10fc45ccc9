"""The attention that each head pays to each span of the prompt."""
