"""JPEG's markers. Each is the byte 0xFF followed by one of these."""

BASELINE_FRAME = 0xC0  # other kinds of frame are 0xC1 to 0xCF, but for the next two
HUFFMAN_TABLE = 0xC4
ARITHMETIC_TABLE = 0xCC
RESTART = 0xD0  # the first of eight, which follow one another in a cycle
START_OF_IMAGE = 0xD8
END_OF_IMAGE = 0xD9
SCAN = 0xDA
QUANTISATION_TABLE = 0xDB
RESTART_INTERVAL = 0xDD
JFIF = 0xE0  # the first of the application segments
ADOBE = 0xEE
LAST_APPLICATION = 0xEF
COMMENT = 0xFE
