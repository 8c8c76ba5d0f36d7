# Cityscapes → Dark Zurich with DINOv2, after VFM-UDA. Crops of 1024 are resized to 1120.
batch_size: 8
model: {encoder: dinov2-base, input_scale: 1.09375}
data:
  source: cityscapes/train
  target: dark_zurich/train
  val: dark_zurich/val
  domains: [day-time, night-time]
  source_size: [2048, 1024]
  size: [1920, 1080]
rare_classes: {min_pixels: 3000, temperature: 0.05}
optimizer: {lr: 1.4e-5, head_lr: 1.4e-4, layer_decay: 0.9}
feature_distance: {weight: 0}
teacher: {mirror: true}
masking: {mode: source+target}
