extends: small_cpu.yaml
data: {sources: [a, b, c], resolution: 32}
model: {arch: convnext_w4-4-4-4_d1-1-1-1}
training: {steps: 100, batch_size: 24, learning_rate: 0.01, device: cpu, precision: fp32}
sweep: {title: Every pair, combinations: 2}
