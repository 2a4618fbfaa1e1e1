"""Reading and writing of problem files."""
