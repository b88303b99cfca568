id: 1
title: Conceptual 12M
layouts: >-
  img2dataset's output in any of its three forms, the cc12m-train-*.tar shards of pixparse/cc12m-wds,
  or cc12m.tsv with or without a header, whose images are then downloaded
get: github.com/google-research-datasets/conceptual-12m links to cc12m.tsv.
paper: CC12M
paper_variant: CC12M from pixparse
variants:
  - {name: CC12M from pixparse, pattern: cc12m-train}
  - {name: CC3M, pattern: cc3m}
