# DRIVE to CHASE_DB1, whose first eight children are the target and whose last six validate. Put this file beside a
# clone of github.com/zhengyuan-liu/Retinal-Vessel-Segmentation.
classes: {0: background, 255: vessel}
source:
  - images: Retinal-Vessel-Segmentation/DRIVE/training/images
    labels: Retinal-Vessel-Segmentation/DRIVE/training/1st_manual
  - images: Retinal-Vessel-Segmentation/DRIVE/test/images
    labels: Retinal-Vessel-Segmentation/DRIVE/test/1st_manual
target:
  images: Retinal-Vessel-Segmentation/CHASEDB1/images
  # labels: Retinal-Vessel-Segmentation/CHASEDB1/labels1
  include: "Image_0[1-8]*"
val:
  images: Retinal-Vessel-Segmentation/CHASEDB1/images
  labels: Retinal-Vessel-Segmentation/CHASEDB1/labels1
  exclude: "Image_0[1-8]*"
