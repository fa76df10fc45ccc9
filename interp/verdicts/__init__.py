"""What a reply did: parsing and judging. No subject model runs here."""
