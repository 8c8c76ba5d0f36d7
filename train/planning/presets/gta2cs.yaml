# GTA5 → Cityscapes as in the paper: HRDA with MiT-B5.
model: {hrda: true}
data:
  source: gta
  target: cityscapes/train
  val: cityscapes/val
  domains: [synthetic, real]
  source_size: [2560, 1440]
  size: [2048, 1024]
  margins: [30, 240, 30, 30]
rare_classes: {min_pixels: 3000}
