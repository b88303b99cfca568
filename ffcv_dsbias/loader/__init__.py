"""Makes batches from .beton files: order, plan, decode, augment."""
