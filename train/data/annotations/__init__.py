"""Labels as annotation tools export them: COCO JSON, LabelMe JSON and YOLO text."""
