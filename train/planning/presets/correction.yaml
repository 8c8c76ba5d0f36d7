# A short run that corrects a model with the target's labels. The architecture, scale and windows are the model's.
method: source-only
steps: 200
validate_every: 100000
check_images: 4
model: {encoder: dinov2-small, head_width: 64, detail_path: null, freeze_blocks: null, freeze_statistics: null}
data: {crop: 224, overlap: 0.0625, crops: aimed, max_class_share: null, centred_labels: true, scale_jitter: 1.57}
rare_classes: {share: 0.5, weighting: root, min_pixels: 0, crop_pixels: 0}
optimizer: {lr: 1e-5, head_lr: 6e-4}
loss: {over_labelled: true}
dice: {weight: 1}
teacher: {decay: null, threshold: 0.9}
mix: {weight: null}
masking: {ratio: 0.3, zoom: 0.625, mirror: true}
colour: {kind: camera, hue_probability: 0.25, blur_probability: 0.3, source: true}
runtime: {prediction_precision: null}
