# Cityscapes → Dark Zurich at a single scale (DAFormer with MiT-B5), for small GPUs.
data:
  source: cityscapes/train
  target: dark_zurich/train
  val: dark_zurich/val
  domains: [day-time, night-time]
  source_size: [1024, 512]
  size: [960, 540]
  crop: 512
  sliding: false
rare_classes: {min_pixels: 3000}
masking: {mode: source+target}
