# Your own data, where there is no GPU. A null is worked out from the run's length, batch and crop.
steps: 1000
checkpoint_every: 250
validate_every: 1000
model: {encoder: dinov2-small, head_width: 64, freeze_blocks: null, freeze_statistics: null}
data: {crop: 224}
rare_classes: {share: 0.5, temperature: 0.05}
optimizer: {lr: 3e-5, head_lr: 1.5e-3}
teacher: {decay: null, threshold: 0.9}
copt: {centred: true}
