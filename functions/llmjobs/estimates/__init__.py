"""What a batch would cost, found without a paid call."""
