# Aerial views of Dubai: four tiles to four others, whose images are target and validation in turn. Put this file
# beside a clone of github.com/Kaarti22/satellite-imagery.
classes: {"#3c1098": building, "#8429f6": land, "#6ec1e4": road, "#fedd3a": vegetation, "#e2a929": water}
ignore: rest
framing: tiles
source:
  - images: satellite-imagery/Semantic segmentation dataset/Tile 1/images
    labels: satellite-imagery/Semantic segmentation dataset/Tile 1/masks
  - images: satellite-imagery/Semantic segmentation dataset/Tile 3/images
    labels: satellite-imagery/Semantic segmentation dataset/Tile 3/masks
  - images: satellite-imagery/Semantic segmentation dataset/Tile 7/images
    labels: satellite-imagery/Semantic segmentation dataset/Tile 7/masks
  - images: satellite-imagery/Semantic segmentation dataset/Tile 8/images
    labels: satellite-imagery/Semantic segmentation dataset/Tile 8/masks
target:
  - images: satellite-imagery/Semantic segmentation dataset/Tile 2/images
    # labels: satellite-imagery/Semantic segmentation dataset/Tile 2/masks
    include: "*[13579].jpg"
  - images: satellite-imagery/Semantic segmentation dataset/Tile 4/images
    # labels: satellite-imagery/Semantic segmentation dataset/Tile 4/masks
    include: "*[2468].jpg"
  - images: satellite-imagery/Semantic segmentation dataset/Tile 5/images
    # labels: satellite-imagery/Semantic segmentation dataset/Tile 5/masks
    include: "*[13579].jpg"
  - images: satellite-imagery/Semantic segmentation dataset/Tile 6/images
    # labels: satellite-imagery/Semantic segmentation dataset/Tile 6/masks
    include: "*[2468].jpg"
val:
  - images: satellite-imagery/Semantic segmentation dataset/Tile 2/images
    labels: satellite-imagery/Semantic segmentation dataset/Tile 2/masks
    include: "*[2468].jpg"
  - images: satellite-imagery/Semantic segmentation dataset/Tile 4/images
    labels: satellite-imagery/Semantic segmentation dataset/Tile 4/masks
    include: "*[13579].jpg"
  - images: satellite-imagery/Semantic segmentation dataset/Tile 5/images
    labels: satellite-imagery/Semantic segmentation dataset/Tile 5/masks
    include: "*[2468].jpg"
  - images: satellite-imagery/Semantic segmentation dataset/Tile 6/images
    labels: satellite-imagery/Semantic segmentation dataset/Tile 6/masks
    include: "*[13579].jpg"
