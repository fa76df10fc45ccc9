"""The search for a hooked steering intervention, used when gates cannot be compiled."""
