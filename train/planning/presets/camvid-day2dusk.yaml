# CamVid's day frames to its dusk frames, sized for a CPU. A null is worked out from the run's length, batch and crop.
steps: 600
checkpoint_every: 200
validate_every: 200
model: {encoder: resnet18.a1_in1k, head_width: 64, freeze_statistics: null}
data:
  source: camvid/day
  target: camvid/dusk-train
  val: camvid/dusk-test
  domains: [day-time, night-time]
  crop: 128
  size: [320, 240]
rare_classes: {share: 0.5, temperature: 0.02, crop_pixels: 500}
optimizer: {lr: 2.5e-4, head_lr: 1e-2}
teacher: {decay: null}
runtime: {prediction_precision: null}
