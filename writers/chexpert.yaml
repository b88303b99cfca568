id: 9
title: CheXpert
layouts: >-
  CheXpert-v1.0 or CheXpert-v1.0-small, or Stanford AIMI's batch folders, packed or unpacked,
  best with train.csv
get: Stanford AIMI (aimi.stanford.edu) gives access after registration.
split: train
grey_square: true
variants:
  - {name: CheXpert-v1.0-small, pattern: v1\.0-small}
  - {name: CheXpert-v1.0, pattern: v1\.0}
patients:
  table: train.csv*
  file: Path
  match: 'patient\d+/.*'
  filter: Frontal/Lateral=Frontal
  in_path: '(patient\d+)/study\d+/view\d+_(?:frontal|(?P<unwanted>lateral))'
