# What `dsb probe` runs by default: logistic regression and k-means on features extracted once.
objective:
  kind: probe
  protocol: features
augment:
  level: none
training:
  micro_batch: 64
