format_version: 2
preset: camvid-day2dusk
method: copt
steps: 600
seed: 2
batch_size: 2
init: null
log_every: 50
checkpoint_every: 200
validate_every: 1000000
report: false
model: {encoder: resnet18.a1_in1k, weights: pretrained, hrda: false, head_width: 64,
  input_scale: 1.0, dropout: 0.1, drop_path: 0.0, freeze_blocks: 0, freeze_statistics: true}
data:
  file: null
  source: camvid/day
  target: camvid/dusk-train
  val: camvid/dusk-test
  domains: [day-time, night-time]
  crop: 128
  size: [320, 240]
  source_size: [320, 240]
  sliding: true
  max_class_share: 0.75
  margins: [0, 0, 0, 0]
  crop_margins: [0, 0]
  source_range: null
  target_range: null
rare_classes: {enabled: true, temperature: 0.02, min_pixels: null, crop_pixels: 500}
optimizer: {lr: 0.00025, head_lr: 0.01, layer_decay: 1.0, weight_decay: 0.01, warmup: 22,
  warmup_start: 1.0e-06}
feature_distance:
  weight: 0.005
  classes: [traffic sign, car, pedestrian, bicyclist]
  min_share: 0.75
teacher: {decay: 0.9833, threshold: 0.968, mirror: false}
mix: {weight: 1.0}
masking: {weight: 1.0, mode: target, ratio: 0.7, block: 8}
colour: {jitter: 0.2, jitter_probability: 0.8, blur_probability: 0.5, source: false}
copt: {weight: 1.0, decay: 0.5, centred: false, shuffle_text: true}
runtime: {device: auto, precision: float32, workers: null, activation_checkpointing: false,
  compile: false, cuda_graph: false}
derived: [data.source_size, feature_distance.classes, masking.block, model.drop_path,
  model.freeze_statistics, optimizer.warmup, runtime.precision, teacher.decay]
