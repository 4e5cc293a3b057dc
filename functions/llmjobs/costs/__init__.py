"""What calls cost: prices, estimates, and the ledger that holds spend within a cap."""
