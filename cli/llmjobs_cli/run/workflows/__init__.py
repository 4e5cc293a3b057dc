"""`llmjobs run --workflow`"""
