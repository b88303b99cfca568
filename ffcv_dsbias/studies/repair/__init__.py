"""`dsb repair`: a copy of some labelled sources in which the source does not tell the label."""
