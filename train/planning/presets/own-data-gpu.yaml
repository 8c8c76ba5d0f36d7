# Your own data on a GPU. A null is worked out from the run's length, batch and crop.
steps: 10000
batch_size: 4
model: {encoder: dinov2-base, freeze_statistics: null}
data: {crop: 448}
rare_classes: {share: 0.5, temperature: 0.05}
optimizer: {lr: 1.4e-5, head_lr: 1.4e-4, layer_decay: 0.9}
teacher: {decay: null, mirror: true}
copt: {centred: true}
runtime: {prediction_precision: null}
