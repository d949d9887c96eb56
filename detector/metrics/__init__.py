"""COCO AP, the matches behind it, and whether a frame holds any of the classes."""
