"""Erasing a tenant or a batch, durably and a slice at a time."""
