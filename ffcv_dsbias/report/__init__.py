"""Pictures and tables made from stored files. Nothing here trains."""
