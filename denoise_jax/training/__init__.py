"""Running a method's stages: the loop, its checkpoints, devices and hosts."""
