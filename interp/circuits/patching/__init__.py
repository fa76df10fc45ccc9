"""Attribution patching: the effect of every head and neuron, by gradient and then for real."""
