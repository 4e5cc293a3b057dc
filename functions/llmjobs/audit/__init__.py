"""The audit trail: which key changed or erased what, and when."""
