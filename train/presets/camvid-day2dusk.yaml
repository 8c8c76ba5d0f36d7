# CamVid's day frames to its dusk frames, sized for a CPU.
steps: 1500
checkpoint_every: 250
model: {encoder: resnet18.a1_in1k, head_width: 64}
data:
  source: camvid/day
  target: camvid/dusk-train
  val: camvid/dusk-test
  domains: [day-time, night-time]
  crop: 128
  size: [256, 192]
rare_classes: {temperature: 0.1}
optimizer: {lr: 3e-4, head_lr: 3e-3}
teacher: {decay: 0.99, threshold: 0.8}
