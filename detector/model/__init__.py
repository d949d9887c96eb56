"""A stock torchvision Faster R-CNN, and quicker ways to run it, each tested against stock."""
