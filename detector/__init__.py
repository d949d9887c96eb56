"""Datasets, Faster R-CNN, its training, COCO AP and prediction."""
