"""Forward feature selection by quantum kernel."""
