"""Steps 2 and 3: the W-GAN, and the rounds of Noise2Noise."""
