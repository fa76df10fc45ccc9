"""Writing a steering intervention in the formats that inference engines read."""
