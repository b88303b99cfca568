"""Python runs this as it starts each process that the tests start.

Importing torch and timm makes a million objects, and collecting garbage among them, during the
import and again at the exit, takes a third of a short process's time.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
