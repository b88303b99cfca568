"""`dsb explain`: where a finished network looks."""
