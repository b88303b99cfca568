"""From .beton files to batches: order, plan, decode, augment."""
