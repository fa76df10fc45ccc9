"""The gate compiled into a few MLP neurons, so that the fix is ordinary weights."""
