# CamVid's day frames to its dusk frames, sized for a CPU.
steps: 1500
checkpoint_every: 250
validate_every: 500
model: {encoder: resnet18.a1_in1k, head_width: 64}
data:
  source: camvid/day
  target: camvid/dusk-train
  val: camvid/dusk-test
  domains: [day-time, night-time]
  crop: 128
  size: [320, 240]
rare_classes: {temperature: 0.02, crop_pixels: 500}
optimizer: {lr: 1.5e-3, head_lr: 1e-2}
teacher: {decay: 0.99, threshold: 0.8}
