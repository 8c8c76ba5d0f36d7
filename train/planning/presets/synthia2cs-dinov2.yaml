# SYNTHIA → Cityscapes with DINOv2, after VFM-UDA. Crops of 1024 are resized to 1120.
batch_size: 8
model: {encoder: dinov2-base, input_scale: 1.09375}
data:
  source: synthia
  target: cityscapes/train
  val: cityscapes/val
  domains: [synthetic, real]
  source_size: [2560, 1520]
  size: [2048, 1024]
  margins: [30, 240, 30, 30]
rare_classes: {min_pixels: 3000, temperature: 0.05}
optimizer: {lr: 1.4e-5, head_lr: 1.4e-4, layer_decay: 0.9}
feature_distance: {weight: 0}
teacher: {mirror: true}
