"""Direct logit attribution: what each head and MLP adds to the output."""
