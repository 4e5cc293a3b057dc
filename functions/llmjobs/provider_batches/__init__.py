"""Economy jobs that run in a provider's own batch API, at its discount."""
