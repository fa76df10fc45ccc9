"""The logit lens: what each layer would output if it were the last."""
