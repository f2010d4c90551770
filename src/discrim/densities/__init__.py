"""What a method estimates of the classes: Gaussians, templates or a bare linear rule."""
