"""Work that a provider keeps and runs by itself: batches and background responses. And the cheaper tiers."""
