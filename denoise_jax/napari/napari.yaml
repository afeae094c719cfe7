name: denoise-jax
display_name: denoise-jax
categories: [Image Processing]
contributions:
  commands:
    - id: denoise-jax.panel
      title: Denoise
      python_name: denoise_jax.napari.panel:Panel
  widgets:
    - command: denoise-jax.panel
      display_name: Denoise
