# Your own data on a GPU.
steps: 10000
batch_size: 4
model: {encoder: dinov2-base}
data: {crop: 448}
rare_classes: {temperature: 0.05}
optimizer: {lr: 1.4e-5, head_lr: 1.4e-4, layer_decay: 0.9}
teacher: {mirror: true}
copt: {centred: true}
