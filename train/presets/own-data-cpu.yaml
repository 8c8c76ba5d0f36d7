# Your own data, where there is no GPU.
steps: 1000
checkpoint_every: 250
validate_every: 1000
model: {encoder: dinov2-small, head_width: 64, freeze_blocks: 8}
data: {crop: 224}
rare_classes: {temperature: 0.05}
optimizer: {lr: 3e-5, head_lr: 1.5e-3}
teacher: {decay: 0.99, threshold: 0.9}
copt: {centred: true}
