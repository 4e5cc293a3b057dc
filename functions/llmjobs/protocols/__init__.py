"""What goes over the wire to and from providers, as pure functions."""
