"""Reading and writing files: atomic writes, folders of images, images and YAML."""
