"""Deployment of a fitted detector: online scoring, and export to ONNX and SQL."""
