# CWFID to Lameski's carrot photos, which are target and validation in turn. Put this file beside clones of
# github.com/cwfid/dataset and github.com/lameski/rgbweeddetection.
classes: [soil, crop, weed]
masks_drawn: upright
source:
  images: dataset/images
  labels: dataset/annotations
  classes: {"#000000": soil, "#00ff00": crop, "#ff0000": weed}
target:
  images: rgbweeddetection/Images
  # labels: rgbweeddetection/Weed_Plant_Masks
  include: "*[02468].JPG"
  classes: [soil, weed, crop]
val:
  images: rgbweeddetection/Images
  labels: rgbweeddetection/Weed_Plant_Masks
  include: "*[13579].JPG"
  classes: [soil, weed, crop]
