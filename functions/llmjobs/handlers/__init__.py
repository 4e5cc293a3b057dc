"""One entry point per Lambda function."""

import gc
import logging

# What a function loads stays for good, and searching it for garbage is a tenth of a cold start. See `entry_point`.
gc.disable()
# With JSON logs Lambda sets it to INFO, at which libraries log the addresses that they call.
logging.getLogger().setLevel(logging.WARNING)
