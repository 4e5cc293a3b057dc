"""Workflows: steps given as data, each of which makes ordinary jobs."""
