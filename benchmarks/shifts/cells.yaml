# White blood cells in one stain to those in another, whose even numbers are the target and whose odd ones validate.
# Put this file beside a clone of github.com/zxaoyou/segmentation_WBC.
classes: {0: background, 128: cytoplasm, 255: nucleus}
ignore: rest
source: {images: segmentation_WBC/Dataset 1, labels: segmentation_WBC/Dataset 1, include: "*.bmp"}
target:
  images: segmentation_WBC/Dataset 2
  # labels: segmentation_WBC/Dataset 2
  include: "*[02468].bmp"
val: {images: segmentation_WBC/Dataset 2, labels: segmentation_WBC/Dataset 2, include: "*[13579].bmp"}
