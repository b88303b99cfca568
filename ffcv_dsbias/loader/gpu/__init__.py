"""Executes a plan on a GPU, mostly in Triton. A CPU run imports nothing from here."""
