"""Models for other programs: ONNX graphs, and bioimage.io packages around them. It needs the export extra."""
