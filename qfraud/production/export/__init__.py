"""Export of a QBoost model to SQL and to ONNX."""
