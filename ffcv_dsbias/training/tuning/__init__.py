"""Trial passes that settle the micro-batch, the precision and whether to compile."""
