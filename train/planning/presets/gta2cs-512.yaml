# GTA5 → Cityscapes at a single scale (DAFormer with MiT-B5), for small GPUs.
data:
  source: gta
  target: cityscapes/train
  val: cityscapes/val
  domains: [synthetic, real]
  source_size: [1280, 720]
  size: [1024, 512]
  crop: 512
  sliding: false
  crop_margins: [15, 120]
rare_classes: {min_pixels: 3000}
