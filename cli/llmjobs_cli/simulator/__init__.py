"""A stand-in for OpenAI and Anthropic that can be told to misbehave. It is never deployed."""
