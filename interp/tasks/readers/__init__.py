"""Readers of items, logs and tool definitions in outside formats.

`files` and `streaming` turn a file into records, `messages` and `tool_schemas` normalise the parts
of a record, and `parse_item` makes an item of it. A new chat log format goes in `messages`, and a
new public data set in `public_datasets`.
"""
