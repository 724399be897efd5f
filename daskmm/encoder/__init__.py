"""Sentence embeddings from a pretrained model, run by ONNX Runtime."""

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
