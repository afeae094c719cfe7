"""Images and their planes, intensity scaling, and file formats."""
