# What `dsb probe --protocol paper` runs: MAE's linear probing, over Liu and He's nine heads. Their
# base rates of 0.1, 0.2 and 0.3 for 256 images come to 6.4, 12.8 and 19.2.
augment:
  level: crop
objective:
  kind: probe
  protocol: paper
  depths: [8/12, 9/12, 10/12]
  rates: [1, 2, 3]
training:
  epochs: 90
  batch_size: 16384
  micro_batch: 512
  learning_rate: 6.4
  final_learning_rate: 0
  warmup_share: 10/90
  weight_decay: 0
  label_smoothing: 0
  eval_every: 780
  checkpoint_every: 78
