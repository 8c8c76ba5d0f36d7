# CamVid's day frames to its dusk frames with DINOv2, sized for a CPU.
steps: 1000
checkpoint_every: 250
validate_every: 1000
model: {encoder: dinov2-small, head_width: 64, freeze_blocks: null}
data:
  source: camvid/day
  target: camvid/dusk-train
  val: camvid/dusk-test
  domains: [day-time, night-time]
  crop: 224
  size: [480, 360]
rare_classes: {share: 0.5, temperature: 0.05}
optimizer: {lr: 3e-5, head_lr: 1.5e-3}
feature_distance: {weight: 0}
teacher: {decay: null, threshold: 0.9}
copt: {centred: true}
runtime: {prediction_precision: null}
