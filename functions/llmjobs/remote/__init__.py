"""The calls that start, follow and clear away work which a provider runs by itself."""
