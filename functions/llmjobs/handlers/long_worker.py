"""The worker, under a longer time-out. It has a queue of its own, so that short jobs' messages come back as soon."""

from llmjobs.handlers.worker import handler

__all__ = ["handler"]
