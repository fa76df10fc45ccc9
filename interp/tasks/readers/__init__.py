"""Readers of items, logs and tool definitions in outside formats.

`files` turns a file into records. `traces` and `exchanges` find the prompt and the reply in each,
`messages` and `tool_schemas` normalise their parts, and `parse_item` makes an item. A new log
format goes in `formats`, and a new public data set in `public_datasets`.
"""
