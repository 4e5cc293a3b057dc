"""Ordinary calls: a provider's own endpoints, served by a job while the caller waits."""
