"""Tags on work, and usage by tag."""
