"""The decoder for ordinary JPEGs, the writer's encoder, and the steps that the loader shares.

A JPEG holds *luma* (brightness) and two *chromas* (colour) in *blocks* of 8 x 8 pixels. A block is
stored as 64 DCT *coefficients*, each divided by a quantisation *step*, in a *zigzag* from low to
high frequencies. The first is the *DC* and the others are the *AC*. An *MCU* is the blocks that
cover one square of the image, and the *scan* is the Huffman codes of all the MCUs. *Restart
markers* may cut a scan into intervals.

`decoder` goes through `frame`, `scan`, `codes`, `lanes`, `idct` and `to_rgb`. `encoder` goes
through `to_ycbcr` and `fdct`. docs/measurements.md compares both with libjpeg-turbo.
"""
