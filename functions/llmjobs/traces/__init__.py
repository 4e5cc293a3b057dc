"""OpenTelemetry traces. Spans are made from rows, queued, and exported by a function of their own."""
