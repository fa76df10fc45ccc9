"""One page that explains the reply to one request."""
