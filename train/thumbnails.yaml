# For tens of thousands of 32 px images a source, such as CIFAKE's. A patch is then the whole image,
# and there are images enough for convolutions to learn from beside the spectra.
#
#   dsb-train --config thumbnails.yaml --data.sources REAL,FAKE
extends: patches.yaml
data:
  resolution: 32
  patches: 1
model:
  arch: spectra_w64_p24
training:
  steps: 6000
  batch_size: 128
