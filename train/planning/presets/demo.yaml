# Generated street scenes in two looks: a few minutes on a CPU.
steps: 300
log_every: 20
checkpoint_every: 100
check_images: 16
model: {encoder: resnet18.a1_in1k, head_width: 32}
data:
  source: demo/source
  target: demo/target
  val: demo/val
  domains: [synthetic, real]
  crop: 96
  sliding: false
rare_classes: {share: 0.5, temperature: 0.1}
optimizer: {lr: 1.5e-3, head_lr: 1e-2, restart: 1}
teacher: {start: 0.3, decay: 0.95, threshold: 0.8}
runtime: {prediction_precision: null}
