# Cityscapes → ACDC at a single scale (DAFormer with MiT-B5), for small GPUs.
data:
  source: cityscapes/train
  target: acdc/train
  val: acdc/val
  domains: [day-time, night-time, foggy, rainy, snowy]
  source_size: [1024, 512]
  size: [960, 540]
  crop: 512
  sliding: false
rare_classes: {min_pixels: 3000}
masking: {mode: source+target}
