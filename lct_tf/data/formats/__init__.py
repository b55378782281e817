"""What is particular to each format of image file."""
