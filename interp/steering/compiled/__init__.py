"""Compiling gates into a few MLP neurons, so that the intervention is ordinary weights."""
