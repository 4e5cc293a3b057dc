"""Finding a thing by whatever someone has in hand: an id, the end of one, a reference or a name."""
