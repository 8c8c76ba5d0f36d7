# Your own data, where there is no GPU. A null is worked out from the data, the encoder and the run's length.
steps: 1200
checkpoint_every: 250
validate_every: 100000
check_images: 16
model: {encoder: dinov2-small, head_width: 64, detail_path: null, freeze_blocks: null, freeze_statistics: null}
data: {crop: 224, overlap: 0.0625, crops: aimed, max_class_share: null, centred_labels: true, scale_jitter: 1.57}
rare_classes: {share: 0.5, weighting: root, min_pixels: 0, crop_pixels: 0}
optimizer: {lr: 3e-5, head_lr: 2e-3}
loss: {over_labelled: true}
dice: {weight: 1}
teacher: {start: 0.65, decay: null, threshold: 0.9, text: true}
mix: {weight: null}
masking: {ratio: 0.3, zoom: 0.625, mirror: true}
colour: {kind: camera, hue_probability: 0.25, blur_probability: 0.3, source: true}
copt: {centred: true}
runtime: {prediction_precision: null}
