# Your own data on a GPU: own-data-cpu, scaled up. A null is worked out from the data, the encoder and the run's length.
steps: 10000
batch_size: 4
check_images: 48
model: {encoder: dinov2-base, detail_path: null, freeze_blocks: null, freeze_statistics: null}
data: {crop: 448, overlap: 0.0625, crops: aimed, max_class_share: null, centred_labels: true, scale_jitter: 1.57}
rare_classes: {share: 0.5, weighting: root, min_pixels: 0, crop_pixels: 0}
optimizer: {lr: 1.4e-5, head_lr: 5e-4}
loss: {over_labelled: true}
dice: {weight: 1}
teacher: {start: 0.5, decay: null, threshold: 0.9, text: true, mirror: true}
mix: {weight: null}
masking: {ratio: 0.3, zoom: 0.625, mirror: true}
colour: {kind: camera, hue_probability: 0.25, blur_probability: 0.3, source: true}
copt: {centred: true}
runtime: {prediction_precision: null}
