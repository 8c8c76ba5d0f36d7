# Cityscapes → Dark Zurich as in the paper: HRDA with MiT-B5.
model: {hrda: true}
data:
  source: cityscapes/train
  target: dark_zurich/train
  val: dark_zurich/val
  domains: [day-time, night-time]
  source_size: [2048, 1024]
  size: [1920, 1080]
rare_classes: {min_pixels: 3000}
masking: {mode: source+target}
