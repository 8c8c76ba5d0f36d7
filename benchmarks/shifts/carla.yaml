# Frames from the CARLA simulator to KITTI, whose even frames are the target and whose odd ones validate. Put this file
# beside clones of github.com/Gauravrakesh/Self-Driving-Car-Object-Detection-using-image-Segmentation,
# github.com/aniket414/convolutional-neural-networks and github.com/ika-rwth-aachen/acdc-notebooks.
classes: [sky, building, pole, road, sidewalk, tree]
source:
  - images: Self-Driving-Car-Object-Detection-using-image-Segmentation/image-segmentation-with-Unet/data/CameraRGB
    labels: convolutional-neural-networks/W3A2/data/CameraMask
    include: "*.png"
    ignore: rest
    classes: &carla_colours
      "#0d0000": sky
      "#010000": building
      "#0b0000": building  # wall
      "#050000": pole
      "#060000": road  # road line
      "#070000": road
      "#080000": sidewalk
      "#090000": tree  # vegetation
  - images: convolutional-neural-networks/W3A2/data/CameraRGB
    labels: convolutional-neural-networks/W3A2/data/CameraMask
    include: "*.png"
    ignore: rest
    classes: *carla_colours
target:
  images: acdc-notebooks/section_2_sensor_data_processing/datasets/kitti/image_2
  # labels: acdc-notebooks/section_2_sensor_data_processing/datasets/kitti/semantic_rgb
  include: "*[02468]_10.png"
  ignore: rest
  classes: &cityscapes_colours
    "#4682b4": sky
    "#464646": building
    "#66669c": building  # wall
    "#999999": pole
    "#804080": road
    "#f423e8": sidewalk
    "#6b8e23": tree  # vegetation
val:
  images: acdc-notebooks/section_2_sensor_data_processing/datasets/kitti/image_2
  labels: acdc-notebooks/section_2_sensor_data_processing/datasets/kitti/semantic_rgb
  include: "*[13579]_10.png"
  ignore: rest
  classes: *cityscapes_colours
