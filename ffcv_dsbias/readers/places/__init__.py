"""Opens files where they lie: on a disk, on a server, in an archive or in memory."""
